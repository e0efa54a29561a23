"""A persona's lorebook, from a chat."""

import asyncio
import re

from bot.commands.characters import FORM_CHARACTERS, NAME, attached, name_and_rest
from bot.commands.command import Answer, Call, Command, Option, Role
from bot.errors import UserError
from bot.messages import Button, File, Form
from bot.personas import library
from bot.personas.files import read_lorebook
from bot.personas.listing import lore_lines
from bot.personas.lore.entry import LoreEntry, check_size
from bot.personas.lore.outline import read_entry, write_entry
from storage.repositories.personas import PersonaVersion
from storage.store import Store

SHOWN_ENTRIES = 20
WHICH = r"new|(?:delete +)?\d{1,9}"


async def lore(call: Call) -> Answer:
    if not call.message.attachment:
        return await call.conclude(lambda store: _list_or_edit(store, call))
    book = await asyncio.to_thread(read_lorebook, *await attached(call))

    def add(store: Store) -> Answer:
        version = library.change(store, call.args, book.added_to)
        return _listing(version, f"Saved {version.name} as version {version.number}.", *book.notes)

    return await call.conclude(add)


def _list_or_edit(store: Store, call: Call) -> Answer:
    first_line, _, outline = call.args.partition("\n")
    version, which = name_and_rest(store, first_line, WHICH)
    if not which:
        return _listing(version)
    persona = library.persona_of(version)
    entries = list(persona.lore)
    place = len(entries) if which == "new" else int(re.sub(r"\D", "", which)) - 1
    if which != "new" and not 0 <= place < len(entries):
        raise UserError(f"{persona.name} has no lore entry {place + 1}. /character lore {version.slug} lists them.")
    entry, command = (
        LoreEntry(content="") if which == "new" else entries[place],
        f"/character lore {version.slug} {which}",
    )
    if which.startswith("delete"):
        del entries[place]
    elif outline.strip():
        entries[place : place + 1] = [edited := read_entry(outline, entry)]
        check_size([edited], "that message")
    elif len(text := write_entry(entry)) > FORM_CHARACTERS:
        raise UserError(
            f"That entry is too long for a message. /character edit {version.slug} file sends it as a file."
        )
    else:
        return Answer("Change this and send it back.", form=Form(f"Lore of {persona.name}", command, text))
    saved = library.revise(store, version, persona.changed(lore=entries))
    return _listing(saved, f"Saved {saved.name} as version {saved.number}.")


def _listing(version: PersonaVersion, *news: str) -> Answer:
    lines, command = lore_lines(library.persona_of(version)), f"/character lore {version.slug}"
    advice = f"{command} NUMBER edits an entry, and {command} delete NUMBER deletes it."
    whole = File(f"{version.slug}-lore.txt", "\n".join(lines)) if len(lines) > SHOWN_ENTRIES else None
    return Answer("\n".join([*news, *lines[:SHOWN_ENTRIES], advice]), (Button("New entry", f"{command} new"),), whole)


COMMANDS = [
    Command(
        "character lore",
        "List or edit a character's lore, or add an attached lorebook",
        lore,
        Role.OWNER,
        (NAME, Option("entry", "An entry's number, new, or delete and a number")),
        slow=True,
        takes_file=True,
        opens_form=True,
        swaps=True,
    )
]
