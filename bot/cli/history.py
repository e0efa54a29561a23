import asyncio
import re
from pathlib import Path

import click

from bot.actions import history
from bot.actions.rights import OPERATOR
from bot.app import engines_for, open_database
from bot.cli.options import DEFAULT_USER, EXISTING_FILE, config_option, current_config
from bot.config.settings import ID_PATTERN
from bot.errors import UserError
from bot.personas.chat_logs import MAX_FILE_BYTES
from bot.searching import Search
from engine.errors import EngineError


@click.group("history")
def command() -> None:
    """Bring in chats from other programs."""


@command.command("import")
@click.argument("file", type=EXISTING_FILE)
@click.option("--persona", metavar="NAME", required=True, help="The character whom the chat was with.")
@click.option("--user", metavar="NAME", help=f"Whose terminal chat it becomes. By default, {DEFAULT_USER}'s.")
@click.option("--chat", metavar="ID", help="Or whose private chat: their id, as /whoami prints it.")
@config_option
def import_(file: Path, persona: str, user: str | None, chat: str | None) -> None:
    """Bring in a SillyTavern chat, with its dates. It goes before whatever was said here."""
    if user and chat:
        raise click.UsageError("Give --user or --chat, and not both.")
    if chat and not re.match(ID_PATTERN, chat := chat.strip().lower()):
        raise UserError("Give --chat the id that /whoami prints, such as telegram:123.")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{file.name} is larger than {MAX_FILE_BYTES // 2**20} MB, the limit for a chat. Split it.")
    config, chat = current_config(), chat or f"terminal:{user or DEFAULT_USER}"
    with open_database(config) as db:
        with db.transaction() as store:
            brought = history.bring_in(store, OPERATOR, (file.name, file.read_bytes()), persona, chat, config.settings)
        click.echo(f"{_in_words(brought, chat)}\nMaking it searchable. If you stop that, the bot goes on with it.")
        try:
            asyncio.run(Search(db, engines_for(config), config.settings.memory.index_megabytes).fill_in())
        except EngineError as error:
            click.echo(f"That is left to the bot. {error}", err=True)


def _in_words(brought: history.BroughtIn, chat: str) -> str:
    notes = (brought.hidden, "were hidden in SillyTavern"), (brought.expired, "are older than privacy.retention_days")
    left_out = "".join(f" {count:,} that {why} are left out." for count, why in notes if count)
    return f"{brought.character} now has {brought.messages:,} more messages with {chat}.{left_out}"
