"""Chat commands, the same on every platform. They only parse, call an action, and put its result into words."""

from collections.abc import Callable

from bot.actions import rights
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
    reviewing,
    staging,
    tuning,
)
from bot.commands.command import Answer, Call, Command
from bot.commands.parsing import arguments_of
from bot.errors import UserError, suggest
from bot.menu import Menu
from bot.messages import Incoming
from bot.personas.library import slug_of
from bot.services import Services
from engine.checks.word_lists import is_offensive
from engine.errors import EngineError
from storage.store import Store


async def _help(call: Call) -> Answer:
    opening = "Just write to me to chat." if call.place.private else "To chat, mention me or reply to me."
    return Answer("\n".join([opening, *(f"{one.usage} - {one.summary}" for one in MENU.listed_for(call.actor.role))]))


_MODULES = (about, choosing, casting, staging, tuning, own_turn, remembering, own_data, moderation, reporting)
MENU = Menu(
    [
        Command("help", "List the commands that you can use", _help),
        *(command for module in (*_MODULES, reviewing, characters, lore, operating) for command in module.COMMANDS),
    ]
)


async def answer_to(message: Incoming, services: Services, settle: Callable[[Store, Answer], None]) -> Answer:
    command, typed = MENU.look_up(message)
    if command is None:
        return _unknown(message.command[0][:40] if message.command else "", services)

    def call_of(store: Store) -> Call:
        arguments = arguments_of(command, message, typed, lambda name: bool(store.personas.id_of(slug_of(name))))
        return Call(message, arguments, rights.sender_of(store, services, message), services, settle)

    try:
        _check(command, call := await services.db.read(call_of))
        return await command.run(call)
    except UserError as error:
        return _refusal(str(error), services)
    except EngineError as error:
        return Answer(str(error))
    except Exception as error:
        services.health.record(f"/{command.name}", error)
        return Answer("Sorry, that went wrong on my side. The bot's owner can find the cause in its log.")


def _unknown(typed: str, services: Services) -> Answer:
    if family := [one.usage for one in MENU if one.name.startswith(f"{typed} ")]:
        return Answer("\n".join(["Use one of these:", *family]))
    advice = suggest(typed, sorted(MENU.first_words))
    return _refusal(f"I don't know /{typed}. {advice} /help lists the commands.", services)


def _refusal(text: str, services: Services) -> Answer:
    """It may repeat what was typed, which must not get round the filter that way."""
    is_unfit = services.settings.safety.filter and is_offensive(text, "strict")
    return Answer("That did not work, and I won't repeat it. /help lists the commands." if is_unfit else text)


def _check(command: Command, call: Call) -> None:
    """Its action would refuse too. Asking first spares a download, or a form that could not be sent."""
    rights.require_role(call.actor, command.role, f"use /{command.name}")
    if command.personal:
        rights.require_person(call.actor, f"/{command.name}")
    if not call.args and any(option.required for option in command.options):
        raise UserError(f"Use it like this: {command.usage}")
