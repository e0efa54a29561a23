"""Setting a scene: who people play, the author's note, and how the bot listens and speaks."""

from bot.actions import manners
from bot.chat.parts import name_in
from bot.commands.command import Answer, Call, Command, in_transaction
from bot.commands.moderation import NEEDS
from bot.errors import UserError
from bot.menu import Option, Role
from bot.messages import Button
from storage.store import Store

OFF = ("off", "none", "clear")
SWITCH = Option("switch", "On or off", choices=("on", "off"))
FOLLOWING = {
    True: "I follow this chat and its threads: recent messages that are not for me are part of the scene too. "
    "I pass over ((asides)). /privacy says what is kept.",
    False: "I keep only the messages here that are meant for me.",
}
SPEAKING = {True: "Each reply here also comes as a voice message.", False: "Replies here come as text alone."}
ROLE_PLAY = {
    True: "This chat is marked as role-play. A dark line that is plainly in character gets a quiet helpline note, "
    "and the scene goes on. The character may swear, unless /filter says otherwise.",
    False: "This chat is not marked as role-play. Any line that sounds like self-harm is answered out of character.",
}


@in_transaction
def iam(store: Store, call: Call) -> Answer:
    """Anyone can set a part, so the bot says it back to nobody else."""
    if not (part := manners.own_part(store, call.actor, call.place, _text(call), call.settings)):
        return Answer("You play nobody here. Say who you are like this: /iam Kael, a knight who has lost his horse")
    if call.args and not (call.place.private or call.message.whispers):
        return Answer("The characters here now know who you play. /iam shows it, and /iam off ends it.")
    name = name_in(part) or call.message.sender_name
    return Answer(f"The characters here know you as {name}: {part}\n/iam off ends that.", private=True)


@in_transaction
def note(store: Store, call: Call) -> Answer:
    if text := manners.authors_note(store, call.actor, call.place, _text(call), call.settings):
        return Answer(f"The author's note here: {text}\n/note off removes it.")
    return Answer("There is no author's note here. Set one like this: /note A storm has cut the island off.")


async def follow(call: Call) -> Answer:
    if not (call.args or call.place.private):
        manner = await call.services.db.read(lambda store: store.chats.manner(call.place.chat))
        return _shown("follow", manner.follows, FOLLOWING)
    is_on = call.place.private or _is_on(call, "follow")
    await manners.set_following(call.services, call.actor, call.place, is_on)
    return Answer(f"{FOLLOWING[is_on]} {NEEDS[call.place.platform] * is_on}".strip())


@in_transaction
def role_play(store: Store, call: Call) -> Answer:
    if not call.args:
        return _shown("roleplay", store.chats.manner(call.place.chat).role_play, ROLE_PLAY)
    manners.set_role_play(store, call.actor, call.place, is_on := _is_on(call, "roleplay"))
    return Answer(ROLE_PLAY[is_on])


@in_transaction
def voice(store: Store, call: Call) -> Answer:
    if not call.args:
        return _shown("voice", store.chats.manner(call.place.chat).speaks, SPEAKING)
    manners.set_speaking(store, call.actor, call.place, is_on := _is_on(call, "voice"))
    return Answer(SPEAKING[is_on])


def _text(call: Call) -> str | None:
    return "" if call.args.lower() in OFF else call.args or None


def _is_on(call: Call, command: str) -> bool:
    if call.args.lower() not in SWITCH.choices:
        raise UserError(f"Use /{command} on, or /{command} off.")
    return call.args.lower() == "on"


def _shown(command: str, is_on: bool, meanings: dict[bool, str]) -> Answer:
    other = "off" if is_on else "on"
    return Answer(meanings[is_on], (Button(f"Turn {other}", f"/{command} {other}"),))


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
    Command("voice", "Have replies spoken too (in a group: admins)", voice, options=(SWITCH,), public=True),
    Command("roleplay", "Mark this chat as role-play (in a group: admins)", role_play, options=(SWITCH,), public=True),
]
