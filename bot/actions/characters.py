"""Making, changing and deleting characters."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bot.actions.rights import Actor, require_owner
from bot.errors import FieldError, UserError, about
from bot.personas import files, library
from bot.personas.cards.pictures import read_picture
from bot.personas.model import Persona
from bot.personas.reading import FoundFacts, Progress, check_readable, read_facts
from bot.services import Services
from engine.clashes import clashes_among
from storage.repositories.personas import PersonaVersion
from storage.store import Store

CHANGING = "change a character"


class TakenError(FieldError):
    def __init__(self, slug: str) -> None:
        super().__init__({"name": f'The name "{slug}" is already taken.'})


class ChangedMeanwhileError(FieldError):
    """`theirs` holds what someone else has saved in the fields that this edit changes too."""

    def __init__(self, latest: PersonaVersion, theirs: Mapping[str, Any]) -> None:
        said = f"Someone else has changed this meanwhile, in version {latest.number}."
        names = ", ".join(field.replace("_", " ") for field in theirs)
        super().__init__(dict.fromkeys(theirs, said), f"Nothing is saved: {latest.name} has a newer {names}.")
        self.latest, self.theirs = latest, theirs


@dataclass(frozen=True)
class Reread:
    version: PersonaVersion  # that was read
    found: FoundFacts


def create(store: Store, actor: Actor, persona: Persona, avatar: bytes | None = None) -> PersonaVersion:
    require_owner(actor, "make a character")
    return library.save(store, _free_slug(store, persona.name), persona, avatar)


def edit(
    store: Store, actor: Actor, name: str, values: Mapping[str, Any], based_on: int = 0, seen: int = 0
) -> PersonaVersion:
    """`values` began as those of the version numbered `based_on`. What others have changed since is kept, or if it is
    the same field, replaced only once the actor has `seen` that version."""
    require_owner(actor, CHANGING)
    latest = library.find(store, name)
    now, before = map(library.persona_of, (latest, store.personas.numbered(latest.persona_id, based_on) or latest))
    wanted = before.changed(**values)
    ours = {field: getattr(wanted, field) for field in values if getattr(wanted, field) != getattr(before, field)}
    theirs = {field: getattr(now, field) for field in ours}
    clashing = {field: one for field, one in theirs.items() if one not in (getattr(before, field), ours[field])}
    if clashing and seen != latest.number:
        raise ChangedMeanwhileError(latest, clashing)
    return latest if ours == theirs else library.revise(store, latest, now.changed(**ours))


async def read_card(
    services: Services,
    actor: Actor,
    name: str,
    data: bytes,
    progress: Progress,
    *,
    renamed: str = "",
    as_new: bool = True,
) -> files.PersonaFile:
    """Has the engine find its facts. Nothing is stored."""
    require_owner(actor, "import a character")
    file = await asyncio.to_thread(files.read_file, name, data)
    file = replace(file, persona=file.persona.changed(name=renamed)) if renamed else file
    if as_new:  # before the wait for its facts
        await services.db.read(_free_slug, file.persona.name)
    return await files.with_facts(file, services.engines, await services.db.read(services.engine_name), progress)


def put_in_place(store: Store, actor: Actor, file: files.PersonaFile, name: str = "") -> PersonaVersion:
    """As the next version of `name`. With none, of whoever has the file's name, or else as a new character."""
    require_owner(actor, CHANGING)
    if not (name or store.personas.id_of(library.slug_of(file.persona.name))):
        return create(store, actor, file.persona, file.avatar)
    return library.revise(store, library.find(store, name or file.persona.name), file.persona, file.avatar)


async def reread(services: Services, actor: Actor, name: str, progress: Progress) -> Reread:
    require_owner(actor, CHANGING)
    version, engine = await services.db.read(lambda store: (library.find(store, name), services.engine_name(store)))
    persona = await asyncio.to_thread(lambda: check_readable(library.persona_of(version)))
    return Reread(version, await read_facts(persona, services.engines, engine, progress))


def keep_reread(store: Store, actor: Actor, read: Reread) -> PersonaVersion:
    values = {field: getattr(read.found.persona, field) for field in ("facts", "read_facts")}
    return edit(store, actor, read.version.slug, values, read.version.number)


def choose_greeting(store: Store, actor: Actor, name: str, number: int) -> PersonaVersion:
    require_owner(actor, CHANGING)
    return library.change(store, name, lambda persona: persona.with_greeting(number))


async def set_avatar(services: Services, actor: Actor, name: str, picture: tuple[str, bytes] | None) -> PersonaVersion:
    """`picture` is a file's name and bytes. None takes the avatar away."""
    require_owner(actor, CHANGING)
    with about("avatar"):
        avatar = (await asyncio.to_thread(read_picture, picture[1], picture[0]))[0] if picture else None

    def save(store: Store) -> PersonaVersion:
        current = library.find(store, name)
        return library.save(store, current.slug, library.persona_of(current), avatar)

    return await services.db.write(save)


def restore(store: Store, actor: Actor, name: str, number: int | None) -> tuple[int, PersonaVersion]:
    """Returns the number that came back, by default the last but one, and the new version that holds it."""
    require_owner(actor, CHANGING)
    current = library.find(store, name)
    number = current.number - 1 if number is None else number
    if not (earlier := store.personas.numbered(current.persona_id, number) if number < current.number else None):
        raise UserError(f"{current.name} is at version {current.number}, and has no such earlier one.")
    return number, library.save(store, current.slug, library.persona_of(earlier), store.personas.avatar(earlier.id))


def deletable(store: Store, actor: Actor, name: str) -> PersonaVersion:
    require_owner(actor, "delete a character")
    if (version := library.find(store, name)) == library.default_of(store):
        raise UserError(f"{version.name} is the default. Make another character the default first.")
    return version


def delete(store: Store, actor: Actor, name: str) -> PersonaVersion:
    version = deletable(store, actor, name)
    store.chats.clear_choices(version.persona_id)
    store.personas.retire(version.persona_id)
    return version


def export(store: Store, actor: Actor, name: str, kind: str) -> bytes:
    """`kind` is one of `files.FORMATS`."""
    require_owner(actor, "export a character")
    persona = library.persona_of(version := library.find(store, name))
    if kind == "png":
        return files.write_png(persona, store.personas.avatar(version.id))
    return (files.write_toml if kind == "toml" else files.write_json)(persona).encode()


async def clashes(services: Services, actor: Actor, persona: Persona) -> list[tuple[str, str]]:
    require_owner(actor, "check a character")
    return await clashes_among(await asyncio.to_thread(persona.character), services.engines, sure=False)


def _free_slug(store: Store, name: str) -> str:
    if store.personas.id_of(slug := library.slug_of(name)):
        raise TakenError(slug)
    return slug
