"""When the character speaks in a group, and to whom it never does."""

from bot.commands.command import Answer, Call, Command, Option, Role, in_transaction
from bot.errors import UserError
from bot.messages import Button
from storage.store import Store

MODES = {
    "addressed": "when I am mentioned or replied to",
    "name": "when I am mentioned or replied to, or when the character's name is said",
    "always": "to every message",
}
NEEDS = {
    "telegram": "For this I must be an admin of the group, or have privacy mode off.",
    "discord": "For this I need the Message Content intent.",
}


@in_transaction
def mode(store: Store, call: Call) -> Answer:
    if call.place.private:
        raise UserError("/mode is for groups and channels. In a private chat I answer every message.")
    chosen = call.args.lower()
    if not chosen:
        buttons = tuple(Button(name.title(), f"/mode {name}") for name in MODES)
        return Answer(f"I reply here {MODES[store.chats.manner(call.place.chat).mode]}.", buttons)
    if chosen not in MODES:
        raise UserError(f"The modes are {', '.join(MODES)}.")
    store.chats.set_manner(call.place.chat, mode=chosen)
    return Answer(f"I now reply here {MODES[chosen]}. {NEEDS[call.place.platform] if chosen != 'addressed' else ''}")


@in_transaction
def block(store: Store, call: Call) -> Answer:
    """An owner's block holds everywhere. An admin's holds in their group or server."""
    everywhere, here, words = call.role == Role.OWNER, call.place.server or call.place.chat, call.args.lower().split()
    lifts = words[-1:] == ["off"]
    if not (user := call.person(" ".join(words[:-1] if lifts else words))):
        blocked = ", ".join(dict.fromkeys([*store.users.blocked() * everywhere, *store.users.banned_in(here)]))
        return Answer(
            f"Blocked: {blocked or 'nobody'}. /block ID blocks someone, and /block ID off lifts it.", private=True
        )
    if call.services.is_owner(store, user):
        raise UserError("An owner cannot be blocked.")
    if everywhere:
        store.users.set_blocked(user, not lifts)
    if lifts or not everywhere:
        store.users.set_banned(user, here, not lifts)
    return Answer(f"{user} is {'no longer ' if lifts else ''}blocked{'' if everywhere else ' here'}.")


COMMANDS = [
    Command(
        "mode",
        "Set when the character speaks in this group",
        mode,
        Role.ADMIN,
        (Option("mode", "When to speak", choices=tuple(MODES)),),
        public=True,
    ),
    Command(
        "block",
        "Stop answering a user here (from an owner: everywhere), or start again",
        block,
        Role.ADMIN,
        (Option("id", "A mention, or an id such as discord:123"), Option("off", "Lift the block", choices=("off",))),
    ),
]
