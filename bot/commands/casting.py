"""Several characters in one channel or thread."""

from bot.chat import transcript
from bot.chat.cast import MAX_CAST
from bot.chat.choices import choices_in
from bot.chat.markup import inert
from bot.commands.command import Answer, Call, Command, Option, in_transaction, read_only
from bot.errors import UserError
from bot.messages import Outgoing, Place, Voice
from bot.personas.library import cast_at, cast_ids, choice_for, conversations_at, find, names_of, persona_of
from storage.repositories.personas import PersonaVersion
from storage.store import Store

NAME = Option("name", "Which character", required=True, completes="persona")


@in_transaction
def add(store: Store, call: Call) -> Answer:
    place, version, members = call.place, find(store, call.args), _changeable(store, call)
    require_unlocked(store, place)
    if version.persona_id in members:
        raise UserError(f"{version.name} is in the cast already.")
    if len(members) == MAX_CAST:
        raise UserError(f"A cast has at most {MAX_CAST} characters. Make room with /cast remove NAME.")
    if any(store.personas.latest(member).name.casefold() == version.name.casefold() for member in members):
        raise UserError(f"The cast has another {version.name}, and people could not call them apart.")
    store.stages.set_cast(place.chat, place.thread, [*members, version.persona_id])
    advice = "Call one by name, or reply to them." if members else "Add another, and they will share the scene."
    return Answer(f"{version.name} joins. {_who_speaks(store, place)} {advice}", then=entrance(store, call, version))


@in_transaction
def remove(store: Store, call: Call) -> Answer:
    version, members = find(store, call.args), _changeable(store, call)
    if version.persona_id not in members:
        raise UserError(f"{version.name} is not in the cast. /cast list shows who is.")
    members.remove(version.persona_id)
    _replace_cast(store, call.place, members)
    return Answer(f"{version.name} leaves. {_who_speaks(store, call.place)}")


@in_transaction
def clear(store: Store, call: Call) -> Answer:
    if not _changeable(store, call):
        raise UserError("There is no cast here.")
    _replace_cast(store, call.place, [])
    return Answer(_who_speaks(store, call.place))


@read_only
def listing(store: Store, call: Call) -> Answer:
    return Answer(_who_speaks(store, call.place))


def entrance(store: Store, call: Call, version: PersonaVersion) -> tuple[Outgoing, ...]:
    """Its greeting, which the others hear, unless it picks up where it left off."""
    place, name = call.place, call.message.sender_name
    if store.conversations.find(place.chat, place.thread, version.persona_id):
        return ()
    others, zone = conversations_at(store, place), choices_in(store, place.chat, call.services.settings).zone
    if not (greeting := transcript.open_conversation(store, version, call.message, name, zone)[1]):
        return ()
    transcript.pass_on(store, greeting, others)
    voice = Voice(version.name, version.id, signs=True)
    return (Outgoing(place, persona_of(version).greet(inert(name), zone), voice=voice, line=greeting),)


def require_unlocked(store: Store, place: Place, *above: str) -> None:
    """A lock on a server or a channel holds in all that is within it, whatever that chose before."""
    around = (store.chats.choice(scopes) for scopes in (above, [place.server], [place.chat]) if scopes)
    if any(choice and choice.locked for choice in (choice_for(store, place), *around)):
        raise UserError("An owner has locked the persona here. A /swap without lock frees it again.")


def _changeable(store: Store, call: Call) -> list[int]:
    call.require_charge_of_chat("change its cast")
    return cast_ids(store, call.place)


def _replace_cast(store: Store, place: Place, members: list[int]) -> None:
    store.stages.set_cast(place.chat, place.thread, members)
    if not members and cast_ids(store, place):  # or a thread would have its channel's cast again
        store.chats.choose(place.scope, choice_for(store, place).persona_id)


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
