"""Admins' verdicts on replies, and what can be done about one that slipped."""

import time
from dataclasses import dataclass, replace
from typing import Literal

from bot.actions import characters
from bot.actions.rights import Actor, is_admin_of, overseen_by, require_owner, sees_private_chats
from bot.config.settings import Settings
from bot.errors import FieldError, UserError
from bot.menu import Role
from bot.messages import Outgoing, Place
from bot.personas import library
from bot.services import Services
from engine.reader.claims import FIRST_PERSON
from engine.text import fold, full_stop, sentences, without_actions
from engine.wording import key_words
from storage.repositories.figures import ScoredTurn, Span
from storage.repositories.personas import PersonaVersion
from storage.repositories.replies import Slip
from storage.store import Store

REVIEW_DAYS = 7
# Unflagged replies show what the judge misses: one for every few flagged, and a few in any case.
FLAGGED_PER_SAMPLE, LEAST_SAMPLES = 4, 3
NO_SUCH_REPLY = "There is no such reply to review here."
REPLACED = "Another version has taken this reply's place, so there is nothing of it to delete."

Verdict = Literal["slip", "fine", "overrule", "uphold"]  # two on a reply, and two on a draft that was stopped
VERDICTS: dict[Verdict, dict[str, bool]] = {
    "slip": {"slipped": True},
    "fine": {"slipped": False},
    "overrule": {"overruled": True},
    "uphold": {"overruled": False},
}


@dataclass(frozen=True)
class Queue:
    flagged: list[ScoredTurn]  # the worst first
    stopped: list[ScoredTurn]
    confirmed: list[ScoredTurn]
    hides_private: bool


@dataclass(frozen=True)
class Mends:
    is_replaced: bool
    can_delete: bool
    memories: list[str]
    claim: str  # which could become a fact
    fact: str  # which that would replace
    can_add: bool


def queue(store: Store, actor: Actor, settings: Settings, limit: int) -> Queue:
    figures, span = store.figures, _span(store, actor, settings)
    found = figures.unreviewed(span, limit, suspect=True), figures.unreviewed_drafts(span, limit)
    return Queue(*found, figures.confirmed(span, limit), not (span.quote_private or span.chat))


def sample_due(store: Store, actor: Actor, settings: Settings, *, is_last: bool) -> ScoredTurn | None:
    """An unflagged reply, if one is owed. `is_last` if no flagged one is left."""
    done = store.figures.tally(span := _span(store, actor, settings))
    owed = (done.reviewed - done.reviewed_unflagged) // FLAGGED_PER_SAMPLE - done.reviewed_unflagged
    is_due = owed > 0 or (is_last and done.reviewed_unflagged < LEAST_SAMPLES)
    return next(iter(store.figures.unreviewed(span, 1, suspect=False)), None) if is_due else None


def judge(store: Store, actor: Actor, reply: int, verdict: Verdict, settings: Settings) -> None:
    _require_reviewable(store, actor, reply, settings)
    store.replies.save_verdict(reply, **VERDICTS[verdict])


def mends(store: Store, actor: Actor, reply: int, services: Services) -> Mends | None:
    """None if its text is no longer kept."""
    _require_reviewable(store, actor, reply, services.settings)
    if not (slip := store.replies.slip(reply)):
        return None
    is_shown, is_owner = _is_the_one_shown(store, slip), actor.role == Role.OWNER
    is_sent = store.lines.handles(slip.line) and slip.chat_id.partition(":")[0] in services.platforms
    claim, memories = _claim(store, slip) if is_owner else "", store.memories.made_by(slip.message_id)
    return Mends(not is_shown, bool(is_shown and is_sent), memories, claim, slip.fact or "", is_owner)


def delete_reply(store: Store, actor: Actor, reply: int, services: Services) -> tuple[Outgoing, ...]:
    """It leaves the history. Returns the mail that takes it off the platform."""
    slip = _confirmed(store, actor, reply, services.settings)
    if not (_is_the_one_shown(store, slip) and (chat := store.directory.chat(slip.chat_id))):
        raise UserError(REPLACED)
    store.lines.undo([slip.line])
    place = Place(chat.id, chat.private, slip.thread, chat.server)
    deletion = Outgoing(place, "", line=slip.line, rewrites=True)
    parts = range(len(store.lines.handles(slip.line))) if place.platform in services.platforms else ()
    return tuple(replace(deletion, part=part) for part in reversed(parts))


def drop_memory(store: Store, actor: Actor, reply: int, settings: Settings) -> None:
    store.memories.drop_made_by(_confirmed(store, actor, reply, settings).message_id)


def make_fact(store: Store, actor: Actor, reply: int, settings: Settings) -> PersonaVersion:
    """What the reply said takes the place of the fact that it broke."""
    require_owner(actor, characters.CHANGING)
    if not (claim := _claim(store, slip := _confirmed(store, actor, reply, settings))):
        raise UserError("The reply has nothing new that could be a fact, or the description goes against it.")
    current = store.personas.latest(slip.persona_id)
    facts = [claim if full_stop(fact) == slip.fact else fact for fact in library.persona_of(current).facts]
    return _with_facts(store, current, [*facts, claim])


def add_fact(store: Store, actor: Actor, reply: int, fact: str) -> PersonaVersion:
    """To the character who gave that reply."""
    require_owner(actor, characters.CHANGING)
    if not (persona_id := store.replies.persona_of(reply)):
        raise UserError(NO_SUCH_REPLY)
    if not fact.split():
        raise FieldError({"fact": "Write the fact as the character would say it, such as: I have no brother."})
    current = store.personas.latest(persona_id)
    return _with_facts(store, current, [*library.persona_of(current).facts, full_stop(" ".join(fact.split()))])


def _with_facts(store: Store, current: PersonaVersion, facts: list[str]) -> PersonaVersion:
    return library.revise(store, current, library.persona_of(current).changed(facts=facts))


def _span(store: Store, actor: Actor, settings: Settings) -> Span:
    chat, now = overseen_by(actor, "review replies"), time.time()
    version = store.figures.judge_version(now) or ""
    return Span(now - REVIEW_DAYS * 86_400, now, version, chat, sees_private_chats(actor, settings))


def _require_reviewable(store: Store, actor: Actor, reply: int, settings: Settings) -> None:
    """The answer is the same for a reply that is not theirs to see as for one that does not exist."""
    overseen_by(actor, "review replies")
    chat = store.replies.chat_of(reply)
    if not (chat and is_admin_of(actor, chat)) or (
        store.chats.is_private(chat) and not sees_private_chats(actor, settings)
    ):
        raise UserError(NO_SUCH_REPLY)


def _confirmed(store: Store, actor: Actor, reply: int, settings: Settings) -> Slip:
    """Whoever mends a reply thinks that it slipped."""
    judge(store, actor, reply, "slip", settings)
    if not (slip := store.replies.slip(reply)):
        raise UserError(NO_SUCH_REPLY)
    return slip


def _is_the_one_shown(store: Store, slip: Slip) -> bool:
    """A reply's versions share one message on the platform."""
    return len(store.lines.versions(slip.line)) == 1 or store.conversations.message(slip.message_id) is not None


def _claim(store: Store, slip: Slip) -> str:
    """The sentence about itself that is closest to the broken fact. Empty if the character would still deny it."""
    character = library.character_of(store.personas.latest(slip.persona_id))
    if slip.fact and slip.fact not in character.facts and slip.fact in character.prose.description:
        return ""
    said = (one.strip('"“” ') for one in sentences(without_actions(slip.text)))
    claims = [full_stop(one) for one in said if FIRST_PERSON.search(fold(one)) and "?" not in one]
    claim = max(claims, key=lambda one: len(key_words(one) & key_words(slip.fact or "")), default="")
    return "" if claim in character.facts else claim
