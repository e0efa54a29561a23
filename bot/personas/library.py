"""The stored personas, and which of them speaks where."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from slugify import slugify

from bot.config.textfiles import parse_toml
from bot.errors import UserError, suggest
from bot.messages import Place
from bot.personas.cards.formats import with_prose
from bot.personas.model import Persona, validated
from engine.api import Character
from storage.repositories.chats import Choice
from storage.repositories.personas import PersonaVersion
from storage.store import Store

BUNDLED = Path(__file__).parent / "bundled"
FIRST_DEFAULT = "odile"
DEFAULT_SCOPE = "default"
# A button must hold a whole command in 64 bytes.
MAX_SLUG_CHARACTERS = 32


def slug_of(name: str) -> str:
    """The name as people type it in commands."""
    return slugify(name, max_length=MAX_SLUG_CHARACTERS) or "character"


@lru_cache(maxsize=32)
def persona_of(version: PersonaVersion) -> Persona:
    return with_prose(json.loads(version.document), version.name)


@lru_cache(maxsize=32)
def character_of(version: PersonaVersion) -> Character:
    return persona_of(version).character()


def bundled(slug: str) -> Persona:
    return validated(parse_toml((BUNDLED / f"{slug}.toml").read_bytes(), slug), slug)


def install_bundled(store: Store) -> None:
    """Each is installed once, so that one which the owner changed or deleted stays that way."""
    installed = set(json.loads(store.state.get("bundled_personas") or "[]"))
    for file in sorted(BUNDLED.glob("*.toml")):
        if file.stem not in installed and not store.personas.id_of(file.stem):
            save(store, file.stem, bundled(file.stem), None)
        installed.add(file.stem)
    store.state.set("bundled_personas", json.dumps(sorted(installed)))
    if not store.chats.choice([DEFAULT_SCOPE]):
        store.chats.choose(DEFAULT_SCOPE, find(store, FIRST_DEFAULT).persona_id)


def find(store: Store, name: str) -> PersonaVersion:
    """By its slug, by its name, or by a first name that only one persona has."""
    listed, slug = store.personas.listed(), slug_of(name)
    matches = [slug] if slug in listed else [other for other in listed if other.startswith(f"{slug}-")]
    if len(matches) != 1:
        raise UserError(f'There is no persona "{name[:64]}". {suggest(slug, listed)}')
    return store.personas.latest(listed[matches[0]])


def save(store: Store, slug: str, persona: Persona, avatar: bytes | None, *, listed: bool = True) -> PersonaVersion:
    document = json.dumps(persona.document())
    return store.personas.add_version(slug, persona.name, document, avatar, listed=listed)


def revise(store: Store, current: PersonaVersion, persona: Persona, avatar: bytes | None = None) -> PersonaVersion:
    """A new version. It keeps the avatar unless it brings its own."""
    return save(store, current.slug, persona, avatar or store.personas.avatar(current.id))


def change(store: Store, name: str, changed: Callable[[Persona], Persona]) -> PersonaVersion:
    current = find(store, name)
    return revise(store, current, changed(persona_of(current)))


def tried_before(store: Store, unread: Persona) -> PersonaVersion | None:
    """The same card with its facts, so that trying it again needs no second reading."""
    known = store.personas.id_of(f"{slug_of(unread.name)}#file")
    latest = store.personas.latest(known) if known else None
    is_read = latest and (tried := persona_of(latest)).card == unread.card and tried.facts != unread.facts
    return latest if is_read else None


def try_out(store: Store, persona: Persona) -> PersonaVersion:
    """Store a persona where no command can reach it, so that trying a file never changes a live character."""
    slug = f"{slug_of(persona.name)}#file"
    if (known := store.personas.id_of(slug)) and persona_of(latest := store.personas.latest(known)) == persona:
        return latest
    return save(store, slug, persona, None, listed=False)


def choice_for(store: Store, place: Place) -> Choice:
    choice = store.chats.choice([place.scope, place.chat, place.server, DEFAULT_SCOPE])
    assert choice, "install_bundled sets the default"
    return choice


def default_of(store: Store) -> PersonaVersion:
    return store.personas.latest(choice_for(store, Place("", private=False)).persona_id)


def cast_ids(store: Store, place: Place) -> list[int]:
    """Empty where no cast plays. A thread that has set nothing has its channel's."""
    if (own := store.stages.cast(place.chat, place.thread)) or not place.thread or store.chats.choice([place.scope]):
        return own
    return store.stages.cast(place.chat, "")


def cast_at(store: Store, place: Place) -> list[PersonaVersion]:
    """Everyone who speaks here: the cast, or else the one persona."""
    return list(map(store.personas.latest, cast_ids(store, place) or [choice_for(store, place).persona_id]))


def speaking(store: Store, place: Place) -> PersonaVersion:
    return cast_at(store, place)[0]


def names_of(cast: Sequence[PersonaVersion]) -> str:
    *others, last = (version.name for version in cast)
    return f"{', '.join(others)} and {last}" if others else last


def conversations_at(store: Store, place: Place) -> list[int]:
    found = (store.conversations.find(place.chat, place.thread, one.persona_id) for one in cast_at(store, place))
    return list(filter(None, found))
