"""What a character remembers: seeing it, deleting from it, and pinning to it."""

import re

from bot.commands.command import Answer, Call, Command, Option, Role, in_transaction
from bot.errors import UserError
from bot.personas.library import cast_at, conversations_at, names_of
from storage.repositories.memories import StoredMemory
from storage.repositories.pins import Pin
from storage.store import Store

LISTED_MEMORIES = 60
PIN_CHARACTERS, MOST_PINS = 300, 20  # the second is for each person and character in a chat
_EVERYWHERE = re.compile(r"(?:^|[\s,]+)\[?everywhere\]?$", re.IGNORECASE)
_NUMBER = re.compile(r"(?:delete\s+)?#?(p?)(\d{1,18})\.?", re.IGNORECASE)


@in_transaction
def memory(store: Store, call: Call) -> Answer:
    if call.args:
        return Answer(_delete(store, call))
    memories = _memories(store, call)
    lines = [
        *[f"{len(memories) - LISTED_MEMORIES} older ones are not shown."] * (len(memories) > LISTED_MEMORIES),
        *(
            f"{one.id}. {'You' if one.about else 'The character'} said: {one.text}"
            for one in memories[-LISTED_MEMORIES:]
        ),
        *(f"p{pin.id}. {_described(pin, call)}" for pin in _pins(store, call)),
    ]
    text = "\n".join([*lines, "Delete one with /memory delete NUMBER."]) if lines else "Nothing is remembered here yet."
    return Answer(text, private=True, quotes_others=_is_in_charge(call))


@in_transaction
def remember(store: Store, call: Call) -> Answer:
    text, everywhere = _EVERYWHERE.subn("", " ".join(call.args.split()))
    if not text:
        raise UserError("Say what to remember, as in: /remember I am allergic to nuts")
    if len(text) > PIN_CHARACTERS:
        raise UserError(f"A pin holds {PIN_CHARACTERS} characters, and that has {len(text)}. Shorten it, or split it.")
    place, sender, cast = call.place, call.message.sender, cast_at(store, call.place)
    for version in cast:
        theirs = [pin for pin in _at_hand(store, call, version.persona_id) if pin.user_id == sender]
        for same in (pin for pin in theirs if pin.text == text):
            store.pins.delete(same.id)
        if sum(pin.text != text for pin in theirs) >= MOST_PINS:
            raise UserError(f"You have {MOST_PINS} pins here already. /memory lists them, and deletes one.")
        chat, thread = (None, "") if everywhere else (place.chat, place.thread)
        store.pins.add(version.persona_id, chat, thread, sender, call.message.sender_name, text)
    scope = "wherever you talk. In a group, others may hear it" if everywhere else "here"
    aside = ' If "everywhere" was part of your sentence, delete this pin, and end it with a full stop.' * everywhere
    return Answer(f"{names_of(cast)} will keep that in mind {scope}. /memory lists and deletes your pins.{aside}")


def _delete(store: Store, call: Call) -> str:
    """One's own can be deleted from any chat, since the list may have come in private."""
    typed, sender = _NUMBER.fullmatch(call.args), call.message.sender
    number = int(typed[2]) if typed else 0
    if typed and typed[1]:
        if store.pins.delete(number, None if number in (pin.id for pin in _pins(store, call)) else sender):
            return "That pin is deleted."
    elif found := next(
        (one for one in _memories(store, call) if one.id == number), store.memories.of_user(number, sender)
    ):
        store.memories.delete(found)
        return "That memory is deleted. Its message is no longer searched, and stays until /undo, /reset or /forget."
    raise UserError("You have no such memory. /memory lists them, and /memory delete NUMBER deletes one.")


def _memories(store: Store, call: Call) -> list[StoredMemory]:
    """Those from the sender's own turns. Whoever is in charge also gets all that the character believes of itself."""
    stored = (one for here in conversations_at(store, call.place) for one in store.memories.active(here))
    theirs = (one for one in stored if one.user_id == call.message.sender or (_is_in_charge(call) and not one.about))
    return sorted(theirs, key=lambda one: one.id)


def _pins(store: Store, call: Call) -> list[Pin]:
    """The sender's. Whoever is in charge also gets those that others made in this chat."""
    pins = (pin for version in cast_at(store, call.place) for pin in _at_hand(store, call, version.persona_id))
    return [pin for pin in pins if pin.user_id == call.message.sender or _is_in_charge(call)]


def _at_hand(store: Store, call: Call, persona: int) -> list[Pin]:
    return store.pins.at_hand(persona, call.place.chat, call.place.thread, [call.message.sender])


def _described(pin: Pin, call: Call) -> str:
    who = "You" if pin.user_id == call.message.sender else pin.name
    return f"{who} pinned{' everywhere' * pin.everywhere}: {pin.text}"


def _is_in_charge(call: Call) -> bool:
    return call.role >= Role.ADMIN


COMMANDS = [
    Command(
        "memory",
        "List what the character remembers and what is pinned, or delete one",
        memory,
        options=(Option("number", "The memory to delete"),),
        personal=True,
    ),
    Command(
        "remember",
        "Pin something for the character to keep in mind",
        remember,
        options=(
            Option("text", "What to remember", required=True),
            Option("where", "Also in your other chats with this character", choices=("everywhere",)),
        ),
        personal=True,
    ),
]
