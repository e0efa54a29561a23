import click

from bot.app import open_database, sole_runner
from bot.cli.options import config_option, current_config
from bot.errors import UserError
from bot.settings import KEY_VARIABLE
from storage.cipher import new_key


@click.group("db")
def command() -> None:
    """Look after the database."""


@command.command()
@config_option
def encrypt() -> None:
    """Encrypt the stored chat text and memories in place. Stop the bot and close terminal chats first."""
    config = current_config()
    if not config.key:
        raise UserError(
            f"No key is set. Add this line to .env, keep a copy of it, and try again:\n{KEY_VARIABLE}={new_key()}"
        )
    with sole_runner(config), open_database(config) as db:
        if not db.encrypted:
            db.encrypt(config.key)
        click.echo(f"{db.path} is encrypted. Without {KEY_VARIABLE} it cannot be opened, so keep a copy of the key.")
