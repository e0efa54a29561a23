"""Chat commands, each written once for every platform."""

from collections.abc import Callable

from bot.commands import (
    about,
    casting,
    characters,
    choosing,
    lore,
    moderation,
    operating,
    own_data,
    own_turn,
    remembering,
    reporting,
    staging,
    tuning,
)
from bot.commands.command import Answer, Call, Command, Role
from bot.errors import UserError, suggest
from bot.messages import Incoming
from bot.services import Services
from engine.checks.word_lists import is_offensive
from engine.errors import EngineError
from storage.store import Store


async def _help(call: Call) -> Answer:
    allowed = [command for command in COMMANDS.values() if command.role <= call.role and command.name != "claim"]
    opening = "Just write to me to chat." if call.place.private else "To chat, mention me or reply to me."
    return Answer("\n".join([opening, *(f"{one.usage} - {one.summary}" for one in allowed)]))


COMMANDS = {
    command.name: command
    for group in (
        [Command("help", "List the commands that you can use", _help)],
        *(
            module.COMMANDS
            for module in (
                about,
                choosing,
                casting,
                staging,
                tuning,
                own_turn,
                remembering,
                own_data,
                moderation,
                reporting,
                characters,
                lore,
                operating,
            )
        ),
    )
    for command in group
}
FIRST_WORDS = {name.split()[0] for name in COMMANDS}


def look_up(message: Incoming) -> tuple[Command | None, str]:
    """The command that a message names, and its arguments."""
    name, args = message.command or ("", "")
    word, *rest = args.split(maxsplit=1) or [""]
    if subcommand := COMMANDS.get(f"{name} {word.lower()}"):
        return subcommand, "".join(rest)
    return COMMANDS.get(name), args


async def answer_to(message: Incoming, services: Services, settle: Callable[[Store, Answer], None]) -> Answer:
    command, args = look_up(message)
    if command is None:
        typed = message.command[0][:40] if message.command else ""
        if family := [one.usage for one in COMMANDS.values() if one.name.startswith(f"{typed} ")]:
            return Answer("\n".join(["Use one of these:", *family]))
        return _refusal(
            f"I don't know /{typed}. {suggest(typed, sorted(FIRST_WORDS))} /help lists the commands.", services
        )
    try:
        owner = await services.db.read(services.is_owner, message.sender)
        call = Call(
            message, args.strip(), Role.OWNER if owner else Role.ADMIN if message.admin else Role.USER, services, settle
        )
        _check(command, call)
        return await command.run(call)
    except UserError as error:
        return _refusal(str(error), services)
    except EngineError as error:
        return Answer(str(error))
    except Exception as error:
        services.health.record(f"/{command.name}", error)
        return Answer("Sorry, that went wrong on my side. The bot's owner can find the cause in its log.")


def _refusal(text: str, services: Services) -> Answer:
    """It may repeat what was typed, which must not get round the filter that way."""
    is_unfit = services.settings.safety.filter and is_offensive(text, "strict")
    return Answer("That did not work, and I won't repeat it. /help lists the commands." if is_unfit else text)


def _check(command: Command, call: Call) -> None:
    if call.role < command.role:
        who = "the bot's owners" if command.role == Role.OWNER else "a group's admins and the bot's owners"
        raise UserError(f"Only {who} can use /{command.name}.")
    if command.personal and call.message.anonymous:
        raise UserError(f"/{command.name} needs to know who you are. Send it under your own name.")
    if not call.args and any(option.required for option in command.options):
        raise UserError(f"Use it like this: {command.usage}")
