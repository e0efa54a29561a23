"""Changing a character's lorebook. Entries are numbered from 1."""

import asyncio

from bot.actions.characters import CHANGING, edit
from bot.actions.rights import Actor, require_owner
from bot.errors import FieldError, UserError
from bot.personas import files, library
from bot.personas.lore.entry import LoreEntry, check_size
from storage.repositories.personas import PersonaVersion
from storage.store import Store


async def read_book(actor: Actor, name: str, data: bytes) -> files.Lorebook:
    require_owner(actor, CHANGING)
    return await asyncio.to_thread(files.read_lorebook, name, data)


def add_book(store: Store, actor: Actor, name: str, book: files.Lorebook) -> PersonaVersion:
    require_owner(actor, CHANGING)
    return library.change(store, name, book.added_to)


def entry(store: Store, actor: Actor, name: str, number: int | None, based_on: int = 0) -> LoreEntry:
    """As it was in the version numbered `based_on`. With no `number`, an empty one."""
    require_owner(actor, CHANGING)
    latest = library.find(store, name)
    lore = library.persona_of(store.personas.numbered(latest.persona_id, based_on) or latest).lore
    if number is not None and not 1 <= number <= len(lore):
        raise UserError(f"{latest.name} has no lore entry {number}. There are {len(lore)}.")
    return lore[number - 1] if number else LoreEntry(content="")


def replace_entry(
    store: Store, actor: Actor, name: str, number: int | None, new: LoreEntry | None, based_on: int = 0
) -> PersonaVersion:
    """With no `number` it is added, and with nothing `new` it is deleted. The entry may have moved since `based_on`."""
    old, lore = entry(store, actor, name, number, based_on), list(library.persona_of(library.find(store, name)).lore)
    if new and not new.content:
        raise FieldError({"content": "A lore entry needs some text."})
    if number and old not in lore:
        raise UserError("Nothing is saved, since someone else has changed or deleted that entry meanwhile.")
    place = len(lore) if not number else number - 1 if lore[number - 1 : number] == [old] else lore.index(old)
    lore[place : place + 1] = [new] if new else []
    check_size([new] if new else [], "that change")
    return edit(store, actor, name, {"lore": lore})
