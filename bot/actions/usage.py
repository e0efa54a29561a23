"""How much the bot is used, and what that takes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

from bot.actions.rights import Actor, overseen_by
from bot.config.settings import Settings
from bot.reports.days import DAY, start_of
from storage.repositories.figures import ChatUsage
from storage.store import Store

DAYS, BUSIEST = 30, 6


@dataclass(frozen=True)
class Use:
    replies: int
    tokens: int
    slips: int
    wait: float  # the mean seconds for a whole reply

    @classmethod
    def of(cls, rows: Sequence[ChatUsage]) -> "Use":
        replies, seconds = sum(row.replies for row in rows), sum(row.seconds for row in rows)
        return cls(replies, sum(row.tokens for row in rows), sum(row.slips for row in rows), seconds / (replies or 1))


@dataclass(frozen=True)
class BusyChat:
    id: str  # empty for the private chats together
    title: str
    use: Use


@dataclass(frozen=True)
class Usage:
    days: dict[date, Use]  # oldest first
    week: Use
    month: Use
    busiest: list[BusyChat]
    people_today: int | None  # for an owner

    @property
    def today(self) -> Use:
        return self.days[max(self.days)]


def usage(store: Store, actor: Actor, settings: Settings) -> Usage:
    """An owner's is of every chat. An admin's is of their group, or of their server's channels."""
    chat, zone = overseen_by(actor, "see the usage"), settings.reports.zone
    server = actor.place.server if actor.place else ""
    theirs = {chat, *(store.directory.channels_of(server) if server else ())} if chat else None
    today = datetime.now(zone).date()
    spans = {day: (start_of(day, zone), start_of(day + DAY, zone)) for day in (today - n * DAY for n in range(DAYS))}
    days = {
        day: [row for row in store.figures.usage(*span) if theirs is None or row.chat in theirs]
        for day, span in sorted(spans.items())
    }
    month, week = ([row for rows in [*days.values()][-count:] for row in rows] for count in (DAYS, 7))
    people = None if chat else store.figures.people(*spans[today])
    by_day = {day: Use.of(rows) for day, rows in days.items()}
    return Usage(by_day, Use.of(week), Use.of(month), _busiest(store, month), people)


def _busiest(store: Store, rows: Sequence[ChatUsage]) -> list[BusyChat]:
    titles, counts = store.directory.group_titles(), Counter[str]()
    keys = [row.chat if row.chat in titles else "" for row in rows]
    for key, row in zip(keys, rows, strict=True):
        counts[key] += row.replies
    return [
        BusyChat(
            chat,
            titles.get(chat, "Private chats, together") or chat,
            Use.of([row for key, row in zip(keys, rows, strict=True) if key == chat]),
        )
        for chat, _ in counts.most_common(BUSIEST)
    ]
