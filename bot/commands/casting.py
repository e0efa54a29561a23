"""Several characters in one channel or thread."""

from collections.abc import Sequence

from bot.actions import choosing
from bot.commands.command import Answer, Call, Command, greeting_of, in_transaction, read_only
from bot.menu import Option
from bot.messages import Outgoing, Place, Voice
from bot.personas.library import cast_at, cast_ids, names_of
from storage.repositories.personas import PersonaVersion
from storage.store import Store

NAME = Option("name", "Which character", required=True, completes="persona")


@in_transaction
def add(store: Store, call: Call) -> Answer:
    version = choosing.join_cast(store, call.actor, call.place, call.args)
    is_alone = len(cast_ids(store, call.place)) == 1
    advice = "Add another, and they will share the scene." if is_alone else "Call one by name, or reply to them."
    text = f"{version.name} joins. {_who_speaks(store, call.place)} {advice}"
    return Answer(text, then=entrances(store, call, [version]))


@in_transaction
def remove(store: Store, call: Call) -> Answer:
    version = choosing.leave_cast(store, call.actor, call.place, call.args)
    return Answer(f"{version.name} leaves. {_who_speaks(store, call.place)}")


@in_transaction
def clear(store: Store, call: Call) -> Answer:
    choosing.end_cast(store, call.actor, call.place)
    return Answer(_who_speaks(store, call.place))


@read_only
def listing(store: Store, call: Call) -> Answer:
    return Answer(_who_speaks(store, call.place))


def entrances(store: Store, call: Call, cast: Sequence[PersonaVersion]) -> tuple[Outgoing, ...]:
    return tuple(
        Outgoing(call.place, greeting_of(store, one, call), voice=Voice(one.name, one.id, signs=True), line=line)
        for one in cast
        if (line := choosing.enter(store, call.actor, call.place, one, call.settings))
    )


def _who_speaks(store: Store, place: Place) -> str:
    names = names_of(cast_at(store, place))
    return f"The cast here is {names}." if cast_ids(store, place) else f"There is no cast here, so {names} speaks."


COMMANDS = [
    Command(
        "cast add",
        "Bring a character into this scene (in a group: admins)",
        add,
        options=(NAME,),
        public=True,
        swaps=True,
    ),
    Command(
        "cast remove", "Take a character out of this scene (in a group: admins)", remove, options=(NAME,), public=True
    ),
    Command("cast clear", "Go back to one character (in a group: admins)", clear, public=True),
    Command("cast list", "See who is in this scene", listing),
]
