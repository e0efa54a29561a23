"""Setting a scene: who people play, the author's note, and how the bot listens."""

from bot.chat.choices import choices_in
from bot.chat.parts import name_in
from bot.commands.command import Answer, Call, Command, Option, Role, in_transaction
from bot.commands.moderation import NEEDS
from bot.errors import UserError
from bot.messages import Button
from engine.checks.word_lists import is_offensive
from storage.repositories.stages import AUTHOR
from storage.store import Store

MAX_NOTE_CHARACTERS = 500
OFF = ("off", "none", "clear")
SWITCH = Option("switch", "On or off", choices=("on", "off"))
FOLLOWING = {
    True: "I follow this chat and its threads: recent messages that are not for me are part of the scene too. "
    "I pass over ((asides)). /privacy says what is kept.",
    False: "I keep only the messages here that are meant for me.",
}
ROLE_PLAY = {
    True: "This chat is marked as role-play. A dark line that is plainly in character gets a quiet helpline note, "
    "and the scene goes on. The character may swear, unless /filter says otherwise.",
    False: "This chat is not marked as role-play. Any line that sounds like self-harm is answered out of character.",
}


@in_transaction
def iam(store: Store, call: Call) -> Answer:
    """Anyone can set a part, so the bot says it back to nobody else."""
    if not (part := _note(store, call, call.message.sender)):
        return Answer("You play nobody here. Say who you are like this: /iam Kael, a knight who has lost his horse")
    if call.args and not (call.place.private or call.message.whispers):
        return Answer("The characters here now know who you play. /iam shows it, and /iam off ends it.")
    name = name_in(part) or call.message.sender_name
    return Answer(f"The characters here know you as {name}: {part}\n/iam off ends that.", private=True)


@in_transaction
def note(store: Store, call: Call) -> Answer:
    call.require_charge_of_chat("set the scene")
    if text := _note(store, call, AUTHOR):
        return Answer(f"The author's note here: {text}\n/note off removes it.")
    return Answer("There is no author's note here. Set one like this: /note A storm has cut the island off.")


async def follow(call: Call) -> Answer:
    if call.place.private:
        raise UserError("/follow is for groups and channels. In a private chat I hear every message.")
    answer = await call.services.db.write(_switch, call, "follow", "follows", FOLLOWING)
    if call.args.lower() == "off":
        dropped = await call.services.db.write(lambda store: store.chats.drop_overheard(call.place.chat))
        call.services.in_flight.stop_in(dropped)
        await call.services.forget(dropped)
    return Answer(f"{answer.text} {NEEDS[call.place.platform]}") if call.args.lower() == "on" else answer


@in_transaction
def role_play(store: Store, call: Call) -> Answer:
    call.require_charge_of_chat("mark it as role-play")
    return _switch(store, call, "roleplay", "role_play", ROLE_PLAY)


def _note(store: Store, call: Call, about: str) -> str:
    """Sets it, if the command gives one, and returns it."""
    place, text = call.place, " ".join(call.args.split())
    if len(text) > MAX_NOTE_CHARACTERS:
        raise UserError(
            f"That is {len(text):,} characters. Keep it to {MAX_NOTE_CHARACTERS}, since every reply reads it."
        )
    if is_offensive(text, choices_in(store, place.chat, call.services.settings).filter):
        raise UserError("That has a word which this chat's filter keeps out. Put it another way.")
    if text:
        store.stages.set_note(place.chat, place.thread, about, call.message.sender, "" if text.lower() in OFF else text)
    return store.stages.note(place.chat, place.thread, about)


def _switch(store: Store, call: Call, command: str, setting: str, meanings: dict[bool, str]) -> Answer:
    if not (chosen := call.args.lower()):
        is_on = getattr(store.chats.manner(call.place.chat), setting)
        other = "off" if is_on else "on"
        return Answer(meanings[is_on], (Button(f"Turn {other}", f"/{command} {other}"),))
    if chosen not in SWITCH.choices:
        raise UserError(f"Use /{command} on, or /{command} off.")
    store.chats.set_manner(call.place.chat, **{setting: chosen == "on"})
    return Answer(meanings[chosen == "on"])


COMMANDS = [
    Command(
        "iam",
        "Say who you play here",
        iam,
        options=(Option("text", "A name, a comma, and who they are; or off"),),
        personal=True,
    ),
    Command(
        "note",
        "Give the scene an author's note (in a group: admins)",
        note,
        options=(Option("text", "The note, or off"),),
    ),
    Command(
        "follow",
        "Let the characters hear what is not said to them",
        follow,
        Role.ADMIN,
        (SWITCH,),
        public=True,
        slow=True,
    ),
    Command("roleplay", "Mark this chat as role-play (in a group: admins)", role_play, options=(SWITCH,), public=True),
]
