"""Pairs of a persona's own facts that conflict. They are looked for once in each version that speaks."""

import json
import time
from dataclasses import replace

from bot.personas.library import character_of
from engine.api import Character, Engines
from engine.clashes import clashes_among
from storage.database import Database
from storage.repositories.figures import Span
from storage.store import Store

CLASHES = "clashes "  # and a version's id: a state that holds pairs of facts
CHECKED_FACTS = 30
SPOKE_WITHIN_SECONDS = 2 * 86_400


def clashes_in(store: Store, version: int) -> list[list[str]]:
    return list(json.loads(store.state.get(f"{CLASHES}{version}") or "[]"))


async def find_clashes(db: Database, engines: Engines) -> None:
    for version, character in (await db.read(_unchecked)).items():
        pairs = await clashes_among(character, engines, sure=True)
        await db.write(lambda store, key, value: store.state.set(key, value), f"{CLASHES}{version}", json.dumps(pairs))


def _unchecked(store: Store) -> dict[int, Character]:
    now = time.time()
    versions = store.figures.versions(Span(now - SPOKE_WITHIN_SECONDS, now, ""))
    new = (version for version in versions if store.state.get(f"{CLASHES}{version}") is None)
    characters = {version: character_of(store.personas.version(version)) for version in new}
    return {version: replace(one, facts=one.facts[:CHECKED_FACTS]) for version, one in characters.items()}
