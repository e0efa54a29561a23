"""Scores the replies that are waiting. Each batch is committed whole, so a crash loses none and repeats none."""

import json
import logging
import time
from dataclasses import asdict

from bot.chat.transcript import as_turns
from bot.personas.library import character_of
from bot.reports.clashes import find_clashes
from bot.reports.habits import habit_of
from bot.services import FORGOTTEN, Services
from engine.api import Engines, Score, ScoreRequest, Turn
from storage.database import Database
from storage.repositories.replies import Scores
from storage.store import Store

log = logging.getLogger(__name__)

BATCH_REPLIES = 16
BEING_SCORED = "being_scored"  # a state. If it is there at the start, the bot hung or died on those replies
ATTEMPTS = 2  # at one reply on its own
# A judge that fails on this as well is broken, and the reply is not to blame.
HARMLESS = ScoreRequest(("I like tea.",), (Turn("What do you like to drink?"),), "I like tea.")


async def score_pending(db: Database, engines: Engines) -> int:
    """Returns how many it read. Replies that come meanwhile are left, or a busy bot would never finish."""
    done, started = 0, time.time()
    cut_short, times = await db.read(_being_scored)
    suspects, hopeless = set(cut_short), set(cut_short) if len(cut_short) == 1 and times >= ATTEMPTS else set()
    while True:
        waiting, habits, forgotten = await db.read(
            lambda store: (*_next_batch(store, started), store.state.get(FORGOTTEN))
        )
        if not waiting:
            return done
        if alone := suspects & waiting.keys():
            waiting = {min(alone): waiting[min(alone)]}
        scores = dict.fromkeys(waiting) if waiting.keys() == hopeless else await _score(db, engines, waiting)
        if scores is None:
            suspects |= waiting.keys()
        else:
            done += await db.write(_save, scores, habits, await engines.judge_version(), forgotten)


async def score_what_can_be(services: Services) -> None:
    """A broken judge is an alert, and must not hold a report back."""
    try:
        async with services.db.locks.when_free("scoring"):
            await score_pending(services.db, services.engines)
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


def _next_batch(store: Store, before: float) -> tuple[dict[int, ScoreRequest], dict[int, str | None]]:
    """What the judge is to read, and each reply's habit."""
    requests, habits = {}, {}
    for reply in store.replies.unscored(BATCH_REPLIES, before):
        character = character_of(store.personas.version(reply.persona_version_id))
        history = tuple(as_turns(store.conversations.history(reply.prompt_id)))
        requests[reply.id] = ScoreRequest(character.facts, history, reply.text)
        habits[reply.id] = habit_of(character, history, reply.text)
    return requests, habits


def _save(
    store: Store, scores: dict[int, Score | None], habits: dict[int, str | None], version: str, forgotten: str | None
) -> int:
    """Returns how many it saved. A score that quotes the chat is made again if someone was forgotten meanwhile."""
    store.state.delete(BEING_SCORED)
    if store.state.get(FORGOTTEN) != forgotten:
        scores = {reply: one for reply, one in scores.items() if not (one and one.against and not one.against_fact)}
    for reply, score in scores.items():
        store.replies.save_scores(reply, version, Scores(**asdict(score) if score else {}, habit=habits[reply]))
    return len(scores)
