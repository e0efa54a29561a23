"""Making and changing personas from a chat."""

import asyncio
import re
from functools import partial

from bot.commands.command import Answer, Call, Command, Option, Role, in_transaction
from bot.errors import UserError
from bot.messages import Button, File, Form, Outgoing
from bot.personas import library
from bot.personas.files import PersonaFile, check_size, read_file, with_facts, write_toml
from bot.personas.listing import counts, greeting_lines
from bot.personas.outline import BLANK, read_outline, write_outline
from bot.personas.reading import check_readable, read_facts
from storage.repositories.personas import PersonaVersion
from storage.store import Store

FORM_CHARACTERS = 3800  # a Discord text box holds 4000, and a Telegram message 4096 with its command
SHOWN_FACTS = 40
SHOWN_GREETINGS = 20
NAME = Option("name", "Which persona", required=True, completes="persona")
TAKEN = "Give it another name, or use /character edit to change the one that has it."


@in_transaction
def new(store: Store, call: Call) -> Answer:
    if "\n" not in call.args:
        form = Form("New character", "/character new", BLANK.replace("Name: ", f"Name: {call.args}"[:70]))
        return Answer("Fill this in, with one short fact a line, and send it back.", form=form)
    return _summary("Made", library.create(store, read_outline(call.args), None, TAKEN))


async def edit(call: Call) -> Answer:
    name, _, outline = call.args.partition("\n")
    file = None
    if call.message.attachment:
        await call.services.db.read(name_and_rest, name, "file")  # before the wait for its facts
        file = await _with_facts(call, await asyncio.to_thread(read_file, *await attached(call)))

    def apply(store: Store) -> Answer:
        current, as_file = name_and_rest(store, name, "file")
        persona = library.persona_of(current)
        if file:
            return _summary("Saved", library.revise(store, current, file.persona, file.avatar), *file.notes)
        if outline.strip():
            return _summary("Saved", library.revise(store, current, read_outline(outline, persona)))
        command = f"/character edit {current.slug}"
        if len(text := write_outline(persona)) > FORM_CHARACTERS or as_file:
            why = "" if as_file else f"{persona.name} is too long to edit in a message. "
            advice = f"{why}Edit this file, and send it with {command}."
            return Answer(advice, file=File(f"{current.slug}.toml", write_toml(persona)))
        return Answer("Change this and send it back.", form=Form(f"Edit {persona.name}", command, text))

    return await call.conclude(apply)


async def import_(call: Call) -> Answer:
    db, file = call.services.db, await asyncio.to_thread(read_file, *await attached(call))
    await db.read(library.check_free, file.persona.name, TAKEN)
    file = await _with_facts(call, file)

    def create(store: Store) -> Answer:
        version = library.create(store, file.persona, file.avatar, TAKEN)
        advice = (
            "The character is held to these facts, so press Edit if one is wrong or missing. "
            f"Send /swap {version.slug} wherever it should speak."
        )
        return _summary("Imported", version, *file.notes, advice)

    return await call.conclude(create)


async def reread(call: Call) -> Answer:
    services = call.services
    version, engine = await services.db.read(
        lambda store: (library.find(store, call.args), services.engine_name(store))
    )
    persona = await asyncio.to_thread(lambda: check_readable(library.persona_of(version)))
    reading = await read_facts(persona, services.engines, engine, partial(_tell, call))

    def save(store: Store) -> Answer:
        saved = library.revise_unchanged(store, version, reading.persona)
        undo = f"/character rollback {saved.slug} brings the earlier facts back." if saved.id != version.id else ""
        return _summary("Saved", saved, reading.note, undo)

    return await call.conclude(save)


@in_transaction
def greeting(store: Store, call: Call) -> Answer:
    version, number = name_and_rest(store, call.args, r"\d{1,9}")
    if number:
        version = library.revise(store, version, library.persona_of(version).with_greeting(int(number)))
    persona = library.persona_of(version)
    numbers = range(1, min(len(persona.alternate_greetings), SHOWN_GREETINGS) + 1)
    buttons = tuple(Button(f"Use {one}", f"/character greeting {version.slug} {one}") for one in numbers)
    return Answer("\n".join(greeting_lines(persona)[: 1 + SHOWN_GREETINGS]), buttons)


@in_transaction
def rollback(store: Store, call: Call) -> Answer:
    current, numbered = name_and_rest(store, call.args, r"\d{1,9}")
    number = int(numbered) if numbered else current.number - 1
    earlier = store.personas.numbered(current.persona_id, number) if number < current.number else None
    if not earlier:
        raise UserError(f"{current.name} is at version {current.number}, and has no such earlier one.")
    restored = library.save(store, current.slug, library.persona_of(earlier), store.personas.avatar(earlier.id))
    return Answer(f"{restored.name} is as in version {number} again, saved as version {restored.number}.")


@in_transaction
def delete(store: Store, call: Call) -> Answer:
    name, confirmed = re.subn(r"(?i)\s+confirm$", "", call.args)
    version = library.find(store, name)
    default = store.chats.choice([library.DEFAULT_SCOPE])
    if default and default.persona_id == version.persona_id:
        raise UserError(f"{version.name} is the default. Choose another with /swap NAME default first.")
    if not confirmed:
        confirm = Button("Yes, delete", f"/character delete {version.slug} confirm")
        return Answer(f"Delete {version.name}? Its chats move to the default, and its history stays.", (confirm,))
    store.chats.clear_choices(version.persona_id)
    store.personas.retire(version.persona_id)
    return Answer(f"{version.name} is deleted.")


def name_and_rest(store: Store, typed: str, rest: str) -> tuple[PersonaVersion, str]:
    """The persona, and the words after its name that match `rest`, unless they are part of the name."""
    parts = re.fullmatch(rf"(.+?) ({rest})", " ".join(typed.split()), re.IGNORECASE)
    if not parts or store.personas.id_of(library.slug_of(typed)):
        return library.find(store, typed), ""
    return library.find(store, parts[1]), parts[2].lower()


async def attached(call: Call) -> tuple[str, bytes]:
    attachment = call.message.attachment
    if attachment is None:
        raise UserError("Attach the card as a file, not as a photo. In a terminal, use `staytrue persona import`.")
    check_size(attachment.name, attachment.size)
    return attachment.name, await call.services.platforms[call.place.platform].download(attachment)


async def _with_facts(call: Call, file: PersonaFile) -> PersonaFile:
    services = call.services
    return await with_facts(file, services.engines, await services.db.read(services.engine_name), partial(_tell, call))


async def _tell(call: Call, news: str) -> None:
    message, courier = call.message, call.services.courier
    outgoing = Outgoing(message.place, news, message.message_id, only_for=message.sender if message.whispers else "")
    await call.services.db.write(courier.post, outgoing, message.sender)
    courier.lanes.wake(message.place.chat)


def _summary(done: str, version: PersonaVersion, *notes: str) -> Answer:
    facts = library.persona_of(version).facts
    lines = [
        f"{done} {version.name} as {version.slug}, version {version.number}.",
        *(f"- {fact}" for fact in facts[:SHOWN_FACTS]),
    ]
    if len(facts) > SHOWN_FACTS:
        lines.append(f"... and {len(facts) - SHOWN_FACTS} more.")
    lines += filter(None, (*counts(library.persona_of(version)), *notes))
    buttons = Button("Speak here", f"/persona {version.slug}"), Button("Edit", f"/character edit {version.slug}")
    return Answer("\n".join(lines), buttons)


COMMANDS = [
    Command("character new", "Write a new character", new, Role.OWNER, opens_form=True),
    Command(
        "character edit",
        "Change a character, in a form or from an attached file",
        edit,
        Role.OWNER,
        (NAME,),
        slow=True,
        takes_file=True,
        opens_form=True,
        swaps=True,
    ),
    Command(
        "character import", "Add a character from an attached card", import_, Role.OWNER, slow=True, takes_file=True
    ),
    Command("character reread", "Read a character's facts again", reread, Role.OWNER, (NAME,), slow=True, swaps=True),
    Command(
        "character greeting",
        "List a character's greetings, or choose one",
        greeting,
        Role.OWNER,
        (NAME, Option("number", "Which alternate greeting")),
        swaps=True,
    ),
    Command(
        "character rollback",
        "Bring back an earlier version",
        rollback,
        Role.OWNER,
        (NAME, Option("version", "Which version; the one before this if left out")),
        swaps=True,
    ),
    Command("character delete", "Delete a character", delete, Role.OWNER, (NAME,)),
]
