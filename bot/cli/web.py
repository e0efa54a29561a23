import click

from bot.actions import signing_in
from bot.actions.rights import OPERATOR
from bot.app import open_database
from bot.cli.options import config_option, current_config
from bot.cli.run import run_bot
from bot.config.settings import Config
from bot.errors import UserError
from storage.backends.protocol import backend_for
from storage.database import Database
from storage.errors import OccupiedError


@click.command("web")
@config_option
def command() -> None:
    """Print a link that signs you in to the dashboard. If the bot is not running, run it too, even with no token."""
    config = current_config()
    if _is_running(config):
        with open_database(config) as db:
            _print_link(db)
    elif config.settings.web.port:
        run_bot(config, _print_link)
    else:
        raise UserError("The dashboard is off, since its `port` under [web] is 0.")


def _is_running(config: Config) -> bool:
    try:
        with backend_for(config.database_url).occupy(alone=True):
            return False
    except OccupiedError:
        return True


def _print_link(db: Database) -> None:
    with db.transaction() as store:
        link = signing_in.link(store, OPERATOR)
    click.echo(f"Open this link. It signs you in once, within {signing_in.LINK_MINUTES} minutes.", err=True)
    click.echo(link)
