"""Which persona speaks, and starting afresh with it."""

from bot.actions import choosing
from bot.commands.casting import entrances
from bot.commands.command import CONFIRM, Answer, Call, Command, greeted, in_transaction, read_only
from bot.menu import Option, Role
from bot.messages import Button
from bot.personas.library import DEFAULT_SCOPE, cast_at, conversations_at, find, names_of
from bot.personas.listing import listed
from storage.repositories.personas import PersonaVersion
from storage.store import Store

MAX_BUTTONS = 25  # what one Discord message holds
PERSONA = Option("name", "Which persona", completes="persona")
TARGETS = {choosing.EVERY_CHAT: "every chat", DEFAULT_SCOPE: "every chat that has made no choice"}


@read_only
def personas(store: Store, call: Call) -> Answer:
    cast, known = cast_at(store, call.place), listed(store)
    current = f"{names_of(cast)} {'speak' if cast[1:] else 'speaks'}"
    lines = [f"{current} here. Choose with /persona NAME:", *(f"{one.slug} - {one.summary}" for one in known)]
    return Answer("\n".join(lines), tuple(Button(one.name, f"/persona {one.slug}") for one in known[:MAX_BUTTONS]))


async def persona(call: Call) -> Answer:
    return await (_choose if call.args else personas)(call)


@in_transaction
def _choose(store: Store, call: Call) -> Answer:
    scope = call.option("scope") if call.place.server else ""
    version = choosing.choose(store, call.actor, call.place, call.args, scope)
    if scope == "server":
        return Answer(f"{version.name} now speaks in this server's channels that have made no choice.")
    if scope and call.place.thread:
        return Answer(f"{version.name} now speaks in this channel, and in its threads that have made no choice.")
    return _introduce(store, call, version)


@in_transaction
def swap(store: Store, call: Call) -> Answer:
    (kind, colon, rest), locked = call.option("target").partition(":"), bool(call.option("lock"))
    target, note = kind.lower() + colon + rest, " It is locked until the next /swap." * locked
    if target == choosing.EVERY_CHAT and not call.option("confirm"):
        version = find(store, call.args)
        confirm = Button("Yes, every chat", f"/swap {version.slug} all {'lock ' * locked}confirm")
        return Answer(f"This makes {version.name} speak in every chat, whatever it chose before. Go on?", (confirm,))
    version = choosing.swap(store, call.actor, call.args, target or call.place, locked=locked)
    if not target:
        return _introduce(store, call, version, note)
    return Answer(f"{version.name} now speaks in {TARGETS.get(target, target)}.{note}")


@in_transaction
def reset(store: Store, call: Call) -> Answer:
    cast, advice = choosing.reset(store, call.actor, call.place), "afresh here. To delete what is stored, use /forget."
    if len(cast) == 1:
        return greeted(store, f"{cast[0].name} starts {advice}\n", cast[0], call)
    return Answer(f"{names_of(cast)} start {advice}", then=entrances(store, call, cast))


def _introduce(store: Store, call: Call, version: PersonaVersion, note: str = "") -> Answer:
    news = f"{version.name} speaks {'in this thread' if call.place.thread else 'here'} now.{note}\n"
    if conversations_at(store, call.place):
        return Answer(f"{news}You pick up where you left off.")
    return greeted(store, news, version, call)


COMMANDS = [
    Command("personas", "List the characters", personas),
    Command(
        "persona",
        "Choose who speaks here (in a group: admins)",
        persona,
        options=(
            PERSONA,
            Option("scope", "Set it for this thread's channel, or the whole server", choices=("channel", "server")),
        ),
        public=True,
        swaps=True,
    ),
    Command("reset", "Start this conversation afresh (in a group: admins)", reset, public=True),
    Command(
        "swap",
        "Set the persona of this chat, another, the default or all",
        swap,
        Role.OWNER,
        (
            Option("name", "Which persona", required=True, completes="persona"),
            Option("target", "An id from /whoami, default or all", pattern=r"default|all|\w+:\S+|-?\d{5,}"),
            Option("lock", "Stop /persona from changing it", choices=("lock",)),
            CONFIRM,
        ),
        swaps=True,
    ),
]
