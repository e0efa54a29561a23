"""Personas and lorebooks, to and from files."""

import base64
import io
import json
import os
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

import tomli_w
from PIL import Image, PngImagePlugin

from bot.config.textfiles import parse_toml
from bot.errors import UserError
from bot.personas.cards.containers import MAX_FILE_BYTES, PICTURE_ENDINGS, bounded, unpack
from bot.personas.cards.exchange import as_v2, card_of, persona_from_card
from bot.personas.cards.formats import kept_fields, with_prose
from bot.personas.cards.unused import unused_in_book, unused_in_card
from bot.personas.chat_logs import is_chat_log
from bot.personas.lore import entry
from bot.personas.lore.books import book_in, budget_of, entries_of
from bot.personas.model import Persona
from bot.personas.reading import Progress, read_facts
from engine.api import Engines
from engine.errors import EngineError

ENDINGS = (".toml", ".json", ".yaml", ".yml", *PICTURE_ENDINGS)
FORMATS = ("toml", "json", "png")  # that a persona is written in
PLAIN_AVATAR = ("RGB", (400, 600), "#3d4f66")


@dataclass(frozen=True)
class PersonaFile:
    persona: Persona
    avatar: bytes | None = None
    unread: bool = False  # until `with_facts`, its facts are only quoted from its card
    notes: tuple[str, ...] = ()  # for its owner


@dataclass(frozen=True)
class Lorebook:
    entries: tuple[entry.LoreEntry, ...]
    budget: int
    notes: tuple[str, ...]

    def added_to(self, persona: Persona) -> Persona:
        """Entries that it has already are not added again."""
        known = {one.model_copy(update={"card_entry": 0}) for one in persona.lore}
        lore = (*persona.lore, *(one for one in self.entries if one not in known))
        entry.check_size(lore, f"With that lorebook, {persona.name}")
        return persona.changed(lore=lore, lore_budget=persona.lore_budget if persona.lore else self.budget)


def check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(f"{name} is larger than {MAX_FILE_BYTES // 2**20} MB, the limit for a persona file.")


def is_path(typed: str) -> bool:
    """Whether an argument that may be a name or a file is a file."""
    return os.path.isfile(typed) or typed.lower().endswith(ENDINGS)


def contents(path: Path) -> tuple[str, bytes]:
    check_size(path.name, path.stat().st_size)
    return path.name, path.read_bytes()


def read_path(path: Path) -> PersonaFile:
    return read_file(*contents(path))


def read_file(name: str, data: bytes) -> PersonaFile:
    """Needs no model."""
    check_size(name, len(data))
    if is_chat_log(data):
        raise UserError(
            f"{name} is a chat log, not a character. Bring it in with `staytrue history import FILE --persona NAME`."
        )
    if not (unpacked := unpack(name, data)):
        file = PersonaFile(with_prose(parse_toml(bounded(data, name), name), name))
    elif book_in(unpacked.document):
        raise UserError(
            f"{name} is a lorebook, not a character. Add it to one with `staytrue persona import FILE --into NAME`, "
            "or send it with /character lore NAME."
        )
    else:
        persona, unread = persona_from_card(unpacked.document, name, fallback_name=PurePath(name).stem)
        notes = _notes(*unpacked.unused, *unused_in_card(kept_fields(persona), persona))
        file = PersonaFile(persona, unpacked.avatar, unread, notes)
    entry.check_size(file.persona.lore, name)
    return file


async def with_facts(file: PersonaFile, engines: Engines, engine: str, progress: Progress | None = None) -> PersonaFile:
    """Has `engine` write the facts of a card. A file that brings its own is left as it is."""
    if not file.unread:
        return file
    try:
        reading = await read_facts(file.persona, engines, engine, progress)
    except EngineError as error:
        note = f"{error} So the facts are the card's own words. Once the engine works, have them read with `reread`."
        return replace(file, unread=False, notes=(*file.notes, note))
    return replace(file, persona=reading.persona, unread=False, notes=(*file.notes, *filter(None, [reading.note])))


def read_lorebook(name: str, data: bytes) -> Lorebook:
    """World Info, a V3 lorebook, or the lore of a card or a persona."""
    check_size(name, len(data))
    unpacked = unpack(name, data)
    if unpacked and (book := book_in(unpacked.document)):
        lore, budget = entries_of(book, name), budget_of(book)
    else:
        persona = read_file(name, data).persona
        lore, budget, book = list(persona.lore), persona.lore_budget, {}
    if not lore:
        raise UserError(f"{name} has no lore entries with any text.")
    entry.check_size(lore, name)
    entries = tuple(one.model_copy(update={"card_entry": 0}) for one in lore)
    return Lorebook(entries, budget, _notes(*unused_in_book(book, lore)))


def write_toml(persona: Persona) -> str:
    return tomli_w.dumps(persona.document())


def write_json(persona: Persona) -> str:
    """Half of an emoji in a card's own keys goes out as the escape that it came in as."""
    return json.dumps(card_of(persona), ensure_ascii=False, indent=2).encode(errors="backslashreplace").decode() + "\n"


def write_png(persona: Persona, avatar: bytes | None) -> bytes:
    card, chunks = card_of(persona), PngImagePlugin.PngInfo()
    versions = {"chara": as_v2(card)} | ({"ccv3": card} if card["spec"] == "chara_card_v3" else {})
    for key, version in versions.items():
        chunks.add_text(key, base64.b64encode(json.dumps(version).encode()).decode())
    image = Image.open(io.BytesIO(avatar)) if avatar else Image.new(*PLAIN_AVATAR)
    image.save(out := io.BytesIO(), "PNG", pnginfo=chunks)
    return out.getvalue()


def _notes(*unused: str) -> tuple[str, ...]:
    return (f"Not used: {'; '.join(unused)}.",) if unused else ()
