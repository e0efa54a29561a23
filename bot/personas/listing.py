"""A persona, its greetings and its lore in brief, for its owner."""

import json
import threading
from dataclasses import dataclass

from cachetools import LRUCache, cached

from bot.personas.lore.decorators import without_decorators
from bot.personas.model import PROSE_FIELDS, Persona
from storage.store import Store

GLIMPSE_CHARACTERS, KEPT_SUMMARIES = 80, 20_000


@dataclass(frozen=True)
class Listed:
    slug: str
    name: str
    version_id: int
    summary: str  # its first fact


def listed(store: Store) -> list[Listed]:
    newest = store.personas.newest_listed()
    return [Listed(slug, name, version, _summary(store, version, made)) for slug, name, version, made in newest]


def described(persona: Persona) -> str:
    lines = [f"Name: {persona.name}", *([f"Style: {persona.style}"] if persona.style else [])]
    lines += [
        f"{field.capitalize()}: {len(text.split())} words"
        for field in PROSE_FIELDS[:3]
        if (text := getattr(persona, field))
    ]
    return "\n".join([*lines, *(f"- {fact}" for fact in persona.facts), *counts(persona)])


def counts(persona: Persona) -> list[str]:
    held = {"Lore entries": persona.lore, "Alternate greetings": persona.alternate_greetings}
    return [f"{what}: {len(items)}" for what, items in held.items() if items]


def greeting_lines(persona: Persona) -> list[str]:
    others = [f"{number}. {_glimpse(text)}" for number, text in enumerate(persona.alternate_greetings, start=1)]
    return [f"In use: {_glimpse(persona.greeting) or '(none)'}", *(others or ["There are no alternate greetings."])]


def lore_lines(persona: Persona) -> list[str]:
    lines = []
    for number, entry in enumerate(persona.lore, start=1):
        when = "off" if not entry.enabled else "always" if entry.constant else ", ".join(entry.keys) or "by meaning"
        lines.append(f"{number}. ({_glimpse(when)}) {_glimpse(without_decorators(entry.content))}")
    return lines or [f"{persona.name} has no lore."]


@cached(LRUCache(KEPT_SUMMARIES), key=lambda _, *version: version, lock=threading.Lock())
def _summary(store: Store, version: int, made: float) -> str:
    """A version never changes, and its document may be megabytes. After a restore its id may be another's."""
    return _glimpse(json.loads(store.personas.version(version).document)["facts"][0])


def _glimpse(text: str) -> str:
    return " ".join(text[:GLIMPSE_CHARACTERS].split()) + "..." * (len(text) > GLIMPSE_CHARACTERS)
