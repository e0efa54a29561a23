"""When the character speaks in a group, and to whom it never does."""

from bot.actions import manners, people
from bot.commands.command import Answer, Call, Command, in_transaction
from bot.menu import Option, Role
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
    if not (chosen := call.args.lower()) and not call.place.private:
        buttons = tuple(Button(name.title(), f"/mode {name}") for name in MODES)
        return Answer(f"I reply here {MODES[store.chats.manner(call.place.chat).mode]}.", buttons)
    manners.choose(store, call.actor, call.place, "mode", chosen, call.settings)
    return Answer(f"I now reply here {MODES[chosen]}. {NEEDS[call.place.platform] if chosen != 'addressed' else ''}")


@in_transaction
def block(store: Store, call: Call) -> Answer:
    if not (user := call.person()):
        blocked = ", ".join(people.blocked(store, call.actor)) or "nobody"
        return Answer(f"Blocked: {blocked}. /block ID blocks someone, and /block ID off lifts it.", private=True)
    lifts = bool(call.option("off"))
    everywhere = people.set_blocked(store, call.actor, user, not lifts, call.services)
    return Answer(f"{user} is {'no longer ' * lifts}blocked{'' if everywhere else ' here'}.")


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
