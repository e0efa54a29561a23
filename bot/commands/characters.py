"""Making and changing personas from a chat."""

from functools import partial

from bot.actions import characters
from bot.commands.command import CONFIRM, Answer, Call, Command, in_transaction
from bot.errors import UserError
from bot.menu import Option, Role
from bot.messages import Button, File, Form, Outgoing
from bot.personas import library
from bot.personas.files import PersonaFile, check_size, write_toml
from bot.personas.listing import counts, greeting_lines
from bot.personas.model import validated
from bot.personas.outline import blank_outline, read_outline, write_outline
from storage.repositories.personas import PersonaVersion
from storage.store import Store

FORM_CHARACTERS = 3800  # a Discord text box holds 4000, and a Telegram message 4096 with its command
SHOWN_FACTS = 40
SHOWN_GREETINGS = 20
NUMBER = r"\d{1,9}"
NAME = Option("name", "Which persona", required=True, completes="persona")
BASED_ON = Option("based_on", "", pattern=f"#{NUMBER}", offered=False)  # the version that a form was made from


@in_transaction
def new(store: Store, call: Call) -> Answer:
    if "\n" not in call.args:
        form = Form("New character", "/character new", blank_outline(call.args))
        return Answer("Fill this in, with one short fact a line, and send it back.", form=form)
    return _summary("Made", characters.create(store, call.actor, validated(read_outline(call.args), "That")))


async def edit(call: Call) -> Answer:
    if not call.message.attachment:
        return await _edit_in_a_form(call)
    await call.services.db.read(library.find, call.args)  # before the wait for its facts
    file = await _read(call, as_new=False)
    return await call.conclude(
        lambda store: _summary("Saved", characters.put_in_place(store, call.actor, file, call.args), *file.notes)
    )


@in_transaction
def _edit_in_a_form(store: Store, call: Call) -> Answer:
    if outline := call.arguments.body:
        return _summary("Saved", characters.edit(store, call.actor, call.args, read_outline(outline), based_on(call)))
    persona = library.persona_of(current := library.find(store, call.args))
    command = f"/character edit {current.slug}"
    if len(text := write_outline(persona)) > FORM_CHARACTERS or call.option("as_file"):
        why = "" if call.option("as_file") else f"{persona.name} is too long to edit in a message. "
        advice = f"{why}Edit this file, and send it with {command}. Or use the /dashboard."
        return Answer(advice, file=File(f"{current.slug}.toml", write_toml(persona)))
    form = Form(f"Edit {persona.name}", f"{command} #{current.number}", text)
    return Answer("Change this and send it back.", form=form)


async def import_(call: Call) -> Answer:
    def create(store: Store) -> Answer:
        version = characters.create(store, call.actor, file.persona, file.avatar)
        advice = (
            "The character is held to these facts, so press Edit if one is wrong or missing. "
            f"Send /swap {version.slug} wherever it should speak."
        )
        return _summary("Imported", version, *file.notes, advice)

    try:
        file = await _read(call, as_new=True)
        return await call.conclude(create)
    except characters.TakenError as error:
        raise UserError(f"{error} To replace that character, send the file with /character edit.") from None


async def reread(call: Call) -> Answer:
    read = await characters.reread(call.services, call.actor, call.args, partial(_tell, call))

    def save(store: Store) -> Answer:
        saved = characters.keep_reread(store, call.actor, read)
        undo = f"/character rollback {saved.slug} brings the earlier facts back." if saved != read.version else ""
        return _summary("Saved", saved, read.found.note, undo)

    return await call.conclude(save)


@in_transaction
def greeting(store: Store, call: Call) -> Answer:
    if (number := number_in(call, "number")) is not None:
        characters.choose_greeting(store, call.actor, call.args, number)
    persona = library.persona_of(version := library.find(store, call.args))
    numbers = range(1, min(len(persona.alternate_greetings), SHOWN_GREETINGS) + 1)
    buttons = tuple(Button(f"Use {one}", f"/character greeting {version.slug} {one}") for one in numbers)
    return Answer("\n".join(greeting_lines(persona)[: 1 + SHOWN_GREETINGS]), buttons)


@in_transaction
def rollback(store: Store, call: Call) -> Answer:
    number, restored = characters.restore(store, call.actor, call.args, number_in(call, "version"))
    return Answer(f"{restored.name} is as in version {number} again, saved as version {restored.number}.")


@in_transaction
def delete(store: Store, call: Call) -> Answer:
    if call.option("confirm"):
        return Answer(f"{characters.delete(store, call.actor, call.args).name} is deleted.")
    version = characters.deletable(store, call.actor, call.args)
    confirm = Button("Yes, delete", f"/character delete {version.slug} confirm")
    return Answer(f"Delete {version.name}? Its chats move to the default, and its history stays.", (confirm,))


def based_on(call: Call) -> int:
    return int(call.option("based_on")[1:] or 0)


def number_in(call: Call, option: str) -> int | None:
    if (typed := call.option(option)) and not (typed.isdecimal() and len(typed) < 10):
        raise UserError(f"Give the {option} in digits, such as 2.")
    return int(typed) if typed else None


async def attached(call: Call) -> tuple[str, bytes]:
    attachment = call.message.attachment
    if attachment is None:
        raise UserError("Attach the card as a file, not as a photo. In a terminal, use `staytrue persona import`.")
    check_size(attachment.name, attachment.size)
    return attachment.name, await call.services.platforms[call.place.platform].download(attachment)


async def _read(call: Call, *, as_new: bool) -> PersonaFile:
    name, data = await attached(call)
    return await characters.read_card(call.services, call.actor, name, data, partial(_tell, call), as_new=as_new)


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
        (NAME, Option("as_file", "", choices=("file",), offered=False), BASED_ON),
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
        (NAME, Option("number", "Which alternate greeting", pattern=NUMBER)),
        swaps=True,
    ),
    Command(
        "character rollback",
        "Bring back an earlier version",
        rollback,
        Role.OWNER,
        (NAME, Option("version", "Which version; the one before this if left out", pattern=NUMBER)),
        swaps=True,
    ),
    Command("character delete", "Delete a character", delete, Role.OWNER, (NAME, CONFIRM)),
]
