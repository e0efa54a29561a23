"""A persona's lorebook, from a chat."""

import re

from bot.actions import lore as actions
from bot.commands.characters import BASED_ON, FORM_CHARACTERS, NAME, attached, based_on
from bot.commands.command import Answer, Call, Command, in_transaction
from bot.errors import UserError
from bot.menu import Option, Role
from bot.messages import Button, File, Form
from bot.personas import library
from bot.personas.listing import lore_lines
from bot.personas.lore.outline import read_entry, write_entry
from storage.repositories.personas import PersonaVersion
from storage.store import Store

SHOWN_ENTRIES = 20
WHICH = r"new|(delete +)?(\d{1,9})"


async def lore(call: Call) -> Answer:
    if not call.message.attachment:
        return await _list_or_edit(call)
    book = await actions.read_book(call.actor, *await attached(call))
    return await call.conclude(lambda store: _saved(actions.add_book(store, call.actor, call.args, book), *book.notes))


@in_transaction
def _list_or_edit(store: Store, call: Call) -> Answer:
    version = library.find(store, call.args)
    if not call.option("entry"):
        return _listing(version)
    if not (which := re.fullmatch(WHICH, call.option("entry").lower())):
        raise UserError("Give an entry's number, new, or delete and a number.")
    number = int(which[2]) if which[2] else None
    entry = actions.entry(store, call.actor, version.slug, number, based_on(call))
    if which[1] or call.arguments.body:
        edited = None if which[1] else read_entry(call.arguments.body, entry)
        return _saved(actions.replace_entry(store, call.actor, version.slug, number, edited, based_on(call)))
    if len(text := write_entry(entry)) > FORM_CHARACTERS:
        raise UserError("That entry is too long for a message. Edit it in the /dashboard.")
    command = f"/character lore {version.slug} {which[0]} #{based_on(call) or version.number}"
    return Answer("Change this and send it back.", form=Form(f"Lore of {version.name}", command, text))


def _saved(version: PersonaVersion, *notes: str) -> Answer:
    return _listing(version, f"Saved {version.name} as version {version.number}.", *notes)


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
        (NAME, Option("entry", "An entry's number, new, or delete and a number", pattern=WHICH), BASED_ON),
        slow=True,
        takes_file=True,
        opens_form=True,
        swaps=True,
    )
]
