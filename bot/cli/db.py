import signal
import sys
from pathlib import Path

import click

from bot.app import open_database
from bot.cli.options import config_option, current_config
from bot.config.settings import KEY_VARIABLE
from bot.errors import UserError
from storage.backends.protocol import backend_for
from storage.backup.folder import write_backup
from storage.backup.restoring import copy_into, restore


@click.group("db")
def command() -> None:
    """Look after the database."""
    # By default SIGTERM skips all cleaning up, which would leave a half-made copy of the chats.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, before))


@command.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@config_option
def backup(file: Path | None) -> None:
    """Copy the database into FILE, or into backups/ in the data folder. The bot can keep running."""
    config = current_config()
    click.echo(write_backup(backend_for(config.database_url), file or config.backups.new_path("manual")))


@command.command("restore")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@config_option
def restore_command(file: Path) -> None:
    """Check the backup FILE, then put it in the database's place. Stop the bot first.

    For one in backups/, its name is enough.
    """
    config = current_config()
    if not (file.exists() or (file := config.backups.folder / file).exists()):
        raise UserError(f"There is no backup {file.name}, at that path or in {config.backups.folder}.")
    kept = restore(file, backend_for(config.database_url), config.key, config.backups)
    click.echo(f"Restored {file}." + (f" The database that it replaced is kept as {kept}." if kept else ""))


@command.command()
@click.argument("url")
@config_option
def copy(url: str) -> None:
    """Copy everything into the empty database at URL, such as postgresql://user@host/staytrue. Stop the bot first."""
    config = current_config()
    target = backend_for(url)
    with backend_for(config.database_url).occupy(alone=True), open_database(config, occupied=True) as db:
        counts = copy_into(db.backend, target)
    click.echo(
        f"Copied {sum(counts.values()):,} rows, with {counts['messages']:,} messages, into {target.name}. "
        "To use it, set [database] url."
    )


@command.command()
@config_option
def encrypt() -> None:
    """Encrypt the stored chat text and memories now. Any other command does so too, once a key is set."""
    config = current_config()
    if not config.key:
        raise UserError(f"No key is set. `staytrue init` adds {KEY_VARIABLE} to .env.")
    with open_database(config) as db:
        pass
    click.echo(
        f"{db.backend.name} is encrypted. Without {KEY_VARIABLE} it cannot be opened, so keep a copy of the key."
    )
