import asyncio
import re
import time
from dataclasses import astuple, replace
from pathlib import Path

import click

from bot.app import engines_for, open_database
from bot.chat.choices import choices_in
from bot.chat.searching import Search
from bot.cli.options import DEFAULT_USER, EXISTING_FILE, config_option, current_config
from bot.config.settings import ID_PATTERN, Settings
from bot.errors import UserError
from bot.personas import library
from bot.personas.chat_logs import MAX_FILE_BYTES, read_chat_log
from engine.errors import EngineError
from storage.store import Store

SECONDS_A_DAY = 86_400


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
    config = current_config()
    with open_database(config) as db:
        with db.transaction() as store:
            news = _bring_in(store, config.settings, file, persona, chat or f"terminal:{user or DEFAULT_USER}")
        click.echo(f"{news}\nMaking it searchable. If you stop that, the bot goes on with it.")
        try:
            asyncio.run(Search(db, engines_for(config), config.settings.memory.index_megabytes).fill_in())
        except EngineError as error:
            click.echo(f"That is left to the bot. {error}", err=True)


def _bring_in(store: Store, settings: Settings, file: Path, persona: str, chat: str) -> str:
    version, now = library.find(store, persona), time.time()
    if not chat.startswith("terminal:") and not store.chats.is_known_as_private(chat):
        raise UserError(f"{chat} has no private chat with the bot. Have them write to it first, and check the id.")
    log = read_chat_log(file.name, file.read_bytes(), choices_in(store, chat, settings).zone, now)
    days = settings.privacy.retention_days
    kept = [one for one in log.messages if not days or one.at >= now - days * SECONDS_A_DAY]
    if not kept:
        raise UserError(f"All of {file.name} is older than privacy.retention_days, and would be deleted at once.")
    store.users.ensure(chat)
    store.chats.ensure(chat, private=True)
    conversation = store.conversations.open(chat, "", version.persona_id)
    if store.lines.with_key(key := f"import:{conversation}:{log.key}"):
        raise UserError(f"{file.name} is in that chat already.")
    named = (replace(one, author=one.author or (version.name if one.own else "User")) for one in kept)
    store.conversations.put_before(conversation, chat, list(map(astuple, named)), key)
    notes = (
        (log.hidden, "were hidden in SillyTavern"),
        (len(log.messages) - len(kept), "are older than privacy.retention_days"),
    )
    left_out = "".join(f" {count:,} that {why} are left out." for count, why in notes if count)
    return f"{version.name} now has {len(kept):,} more messages with {chat}.{left_out}"
