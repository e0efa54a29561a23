"""The daily caps on what model servers read and write."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.config.settings import Settings
from bot.messages import Incoming, Outgoing
from bot.services import Services
from engine.api import Usage
from engine.settings import with_fallbacks
from storage.repositories.spending import EVERYONE
from storage.store import Store

OVERALL, EACH_USER = "server_tokens_per_day", "server_tokens_per_user_per_day"  # the settings
REACHED = {
    OVERALL: "This bot has used up what its owner allows it for today.",
    EACH_USER: "You have used up what this bot's owner allows each person for today.",
}


@dataclass(frozen=True)
class Capping:
    engine: str  # the one to ask; empty if every one is capped
    barred: tuple[str, ...] = ()
    notice: str = ""  # in place of a reply
    mailed: tuple[str, ...] = ()  # the chats that were told


def apply_caps(store: Store, services: Services, asked: Incoming) -> Capping:
    """Tells the owners once a day of each cap that holds the chosen engine back, and each user whom that affects."""
    settings, day = services.settings, today(services.settings)
    engines, reached = _engines_and_caps(store, services, asked.sender)
    allowed = next((engine for engine in engines if engine not in reached), "")
    if not (cap := reached.get(engines[0])):
        return Capping(allowed, tuple(reached))
    is_news, mailed = store.spending.mark_told(day, asked.sender), []
    if store.spending.mark_told(day, EVERYONE) if cap == OVERALL else is_news:
        who = "The bot" if cap == OVERALL else asked.sender
        meanwhile = f"the engine {allowed} replies" if allowed else "there are no replies"
        news = f"{who} has reached today's cap of {getattr(settings.limits, cap):,} tokens on model servers."
        mailed += services.tell_owners(store, f"{news} Until midnight, {meanwhile}. To allow more, raise limits.{cap}.")
    until = f"until midnight ({settings.reports.timezone})"
    if not allowed:
        notice = f"{REACHED[cap]} I can't answer {until}." if is_news or asked.addressed else ""
        return Capping("", tuple(reached), notice, tuple(mailed))
    if is_news:
        note = Outgoing(asked.place, f"{REACHED[cap]} Another model answers {until}.", quiet=True)
        services.courier.post(store, note, asked.sender)
    return Capping(allowed, tuple(reached), mailed=(*mailed, asked.place.chat))


def within_caps(store: Store, services: Services, sender: str | None) -> Capping:
    """It tells nobody."""
    engines, reached = _engines_and_caps(store, services, sender)
    return Capping(next((engine for engine in engines if engine not in reached), ""), tuple(reached))


def checker_for_reports(store: Store, services: Services) -> str:
    """Empty if there is none, or its cap is reached."""
    settings = services.settings
    checker = settings.engines[services.engine_name(store)].checker
    return "" if _reached(store, settings, [checker], None) else checker


def charges(settings: Settings, sender: str | None, drafts: Sequence[Usage]) -> list[tuple[str, int]]:
    """Whose count each draft adds to, and how much."""
    return [
        (user, draft.prompt_tokens + draft.reply_tokens)
        for draft in drafts
        for _, user in _caps_on(settings, draft.engine, sender)
    ]


def charge(store: Store, day: str, owed: Sequence[tuple[str, int]]) -> None:
    for user, tokens in owed:
        store.spending.add(day, user, tokens)


def today(settings: Settings) -> str:
    return str(datetime.now(settings.reports.zone).date())


def _engines_and_caps(store: Store, services: Services, sender: str | None) -> tuple[list[str], dict[str, str]]:
    settings = services.settings
    engines = with_fallbacks(settings.engines, services.engine_name(store))
    return engines, _reached(store, settings, [*engines, *(settings.engines[one].checker for one in engines)], sender)


def _reached(store: Store, settings: Settings, engines: Sequence[str], sender: str | None) -> dict[str, str]:
    """The cap that holds each engine back, if one does."""
    return {
        engine: cap
        for engine in engines
        for cap, user in _caps_on(settings, engine, sender)
        if store.spending.tokens(today(settings), user) >= getattr(settings.limits, cap)
    }


def _caps_on(settings: Settings, name: str, sender: str | None) -> list[tuple[str, str]]:
    """Each cap that holds for an engine, with whose count it goes by. Work for no `sender` counts only overall."""
    engine, limits = settings.engines.get(name), settings.limits
    return [
        (cap, user)
        for cap, user in ((EACH_USER, sender), (OVERALL, EVERYONE))
        if user is not None
        if engine and engine.url and getattr(limits, cap) and (engine.outside_host or cap in limits.model_fields_set)
    ]
