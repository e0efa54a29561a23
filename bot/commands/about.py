"""Who the bot is, and who you are to it."""

from bot.actions import choosing
from bot.commands.command import Answer, Call, Command, greeted, in_transaction, read_only
from bot.config.settings import Settings
from bot.menu import Role
from bot.personas.library import cast_at, names_of
from engine.settings import with_fallbacks
from storage.store import Store

ROLE_NAMES = {Role.USER: "user", Role.ADMIN: "chat admin", Role.OWNER: "owner"}


@in_transaction
def start(store: Store, call: Call) -> Answer:
    version, *castmates = cast = choosing.meet(store, call.actor, call.place)
    if castmates:
        return Answer(f"{names_of(cast)} are characters played by a bot. See /cast list, /privacy and /help.")
    note = f"\n\n({version.name} is a character played by a bot. See /personas, /privacy and /help.)"
    return greeted(store, "", version, call, note)


@read_only
def whoami(store: Store, call: Call) -> Answer:
    place = call.place
    lines = [f"You: {call.message.sender} ({ROLE_NAMES[call.actor.role]})", f"This chat: {place.chat}"]
    if place.server:
        lines.append(f"This server: {place.server}")
    return Answer("\n".join([*lines, f"Speaking here: {names_of(cast_at(store, place))}"]))


def where_media_go(settings: Settings, engine: str) -> str:
    is_sent = settings.media.to_servers and any(
        settings.engines[name].url for name in with_fallbacks(settings.engines, engine)
    )
    pictures = "go to that server too, scaled down and without their metadata" if is_sent else "stay there too"
    return (
        f"Voice notes are turned into text on the owner's machine, and pictures {pictures}. "
        "Neither is kept: only the text, or a line about what the picture showed."
    )


def where_words_go(settings: Settings, engine: str) -> str:
    """A server on the owner's own network is not named."""
    writers = [settings.engines[name] for name in with_fallbacks(settings.engines, engine)]
    chosen = [*writers, *(settings.engines[one.checker] for one in writers if one.checker)]
    hosts = dict.fromkeys(one.outside_host or "one that the owner runs" for one in chosen if one.url)
    if not (where := " or ".join(hosts)):
        return "The model runs on the owner's machine, and your chats are never used to train it."
    return (
        "To write or check a reply, the chat so far, with names and what is remembered, goes to a model server: "
        f"{where}. "
        "What that server keeps, passes on or trains on is up to whoever runs it, and /forget does not reach it."
    )


COMMANDS = [
    Command("start", "Meet the character", start, public=True),
    Command("whoami", "Show your id, this chat's id and your role", whoami),
]
