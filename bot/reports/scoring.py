"""Scores the replies that are waiting. Each batch is committed whole, so a crash loses none and repeats none."""

import json
import logging
import time
from dataclasses import fields, replace

from bot.chat import caps
from bot.chat.transcript import as_turns
from bot.config.settings import Settings
from bot.personas.library import character_of
from bot.reports.clashes import find_clashes
from bot.reports.habits import is_repetitive
from bot.services import FORGOTTEN, Services
from engine.api import Character, Engines, Score, ScoreRequest, Turn
from storage.database import Database
from storage.repositories.replies import Scores
from storage.store import Store

log = logging.getLogger(__name__)

BATCH_REPLIES = 16
BEING_SCORED = "being_scored"  # a state. If it is there at the start, the bot hung or died on those replies
ATTEMPTS = 2  # at one reply on its own
# A judge that fails on this as well is broken, and the reply is not to blame.
HARMLESS = ScoreRequest(Character("Sam", ("I like tea.",)), (Turn("What do you like to drink?"),), "I like tea.")


async def score_pending(services: Services) -> int:
    """Returns how many it read. Replies that come meanwhile are left, or a busy bot would never finish."""
    db, engines, done, started = services.db, services.engines, 0, time.time()
    cut_short, times = await db.read(_being_scored)
    suspects, hopeless = set(cut_short), set(cut_short) if len(cut_short) == 1 and times >= ATTEMPTS else set()
    while True:
        waiting, habits, forgotten = await db.read(
            lambda store: (*_next_batch(store, services, started), store.state.get(FORGOTTEN))
        )
        if not waiting:
            return done
        if alone := suspects & waiting.keys():
            waiting = {min(alone): waiting[min(alone)]}
        scores = dict.fromkeys(waiting) if waiting.keys() == hopeless else await _score(db, engines, waiting)
        if scores is None:
            suspects |= waiting.keys()
        else:
            done += await db.write(_save, services.settings, scores, habits, await engines.judge_version(), forgotten)


async def score_what_can_be(services: Services) -> None:
    """A broken judge is an alert, and must not hold a report back."""
    try:
        async with services.db.locks.when_free("scoring"):
            await score_pending(services)
            await find_clashes(services.db, services.engines)
    except Exception as error:
        services.health.alert("scoring", error)


async def _score(db: Database, engines: Engines, batch: dict[int, ScoreRequest]) -> dict[int, Score | None] | None:
    """None if its replies must be tried one at a time."""
    await db.write(_count_attempt, list(batch))
    try:
        return dict(zip(batch, await engines.score(list(batch.values())), strict=True))
    except Exception as error:
        await db.write(lambda store: store.state.delete(BEING_SCORED))
        await engines.score([HARMLESS])
        if len(batch) > 1:
            return None
        log.warning("The judge fails on reply %d, which stays unscored: %s", *batch, type(error).__name__)
        return dict.fromkeys(batch)


def _being_scored(store: Store) -> tuple[list[int], int]:
    """Some replies, and how often just those were begun."""
    replies, times = json.loads(store.state.get(BEING_SCORED) or "[[], 0]")
    return replies, times


def _count_attempt(store: Store, replies: list[int]) -> None:
    before, times = _being_scored(store)
    store.state.set(BEING_SCORED, json.dumps([replies, times + 1 if before == replies else 1]))


def _next_batch(
    store: Store, services: Services, before: float
) -> tuple[dict[int, ScoreRequest], dict[int, str | None]]:
    """What the judge is to read, and each reply's habit."""
    requests, habits, checker = {}, {}, caps.checker_for_reports(store, services)
    for reply in store.replies.unscored(BATCH_REPLIES, before):
        character = character_of(store.personas.version(reply.persona_version_id))
        messages = store.conversations.history(reply.prompt_id)
        history, memories = tuple(as_turns(messages)), store.memories.active(messages[-1].conversation_id)
        said = tuple(one.text for one in memories if not one.about and one.message_id < reply.prompt_id)
        group = not store.chats.is_private(reply.chat_id)
        requests[reply.id] = ScoreRequest(character, history, reply.text, said, group, checker)
        habits[reply.id] = "repeat" if is_repetitive(history, reply.text) else None
    return requests, habits


def _save(
    store: Store,
    settings: Settings,
    scores: dict[int, Score | None],
    habits: dict[int, str | None],
    version: str,
    forgotten: str | None,
) -> int:
    """Returns how many it saved. A score that quotes the chat is made again if someone was forgotten meanwhile."""
    store.state.delete(BEING_SCORED)
    spent = [usage for score in scores.values() if score for usage in score.usage]
    caps.charge(store, caps.today(settings), caps.charges(settings, None, spent))
    if store.state.get(FORGOTTEN) != forgotten:
        scores = {reply: one for reply, one in scores.items() if not (one and one.against and not one.against_fact)}
    for reply, score in scores.items():
        read = Scores(**{field.name: getattr(score, field.name) for field in fields(Scores)} if score else {})
        store.replies.save_scores(reply, version, replace(read, habit=read.habit or habits[reply]))
    return len(scores)
