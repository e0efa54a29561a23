import asyncio
import logging
import os
import sys
import threading
from collections.abc import Callable

import click

from bot.app import engines_for, open_database
from bot.cli.chat import open_chat
from bot.cli.options import config_option, current_config
from bot.config.key import keep_secrets_private, with_key
from bot.config.settings import Config
from bot.errors import UserError
from bot.running.watchdog import EngineHungError
from bot.services import Services
from bot.serving import serve
from storage.backends.protocol import backend_for
from storage.database import Database

log = logging.getLogger(__name__)

NO_TOKEN = (
    "No bot token is set. To go online, run `make web` or `staytrue web`, and open the link that it prints. "
    "Or put TELEGRAM_BOT_TOKEN or DISCORD_BOT_TOKEN into .env."
)
EXIT_SECONDS = 1.5
RESTARTED = "RESTARTED_FROM_THE_DASHBOARD"  # a variable, which the next process inherits


@click.command("run")
@click.option("--headless", is_flag=True, help="With no token, fail instead of opening the terminal chat.")
@config_option
def command(headless: bool) -> None:
    """Start every platform whose token is set, the scheduler and the dashboard."""
    config = current_config()
    if not (config.tokens or RESTARTED in os.environ):
        if headless:
            raise UserError(NO_TOKEN)
        click.echo(f"{NO_TOKEN}\nUntil then, you can chat here.\n", err=True)
        open_chat(config)
        return
    run_bot(config)


def run_bot(config: Config, when_open: Callable[[Database], None] | None = None) -> None:
    """`when_open` is called once the dashboard is."""
    attended = bool(os.environ.pop(RESTARTED, "") or when_open)
    keep_secrets_private(config)
    try:
        with (
            backend_for(config.database_url).occupy(alone=False),
            open_database(config := with_key(config), occupied=True) as db,
        ):
            services = Services(config, db, engines_for(config), {})
            asyncio.run(serve(services, lambda: when_open(db) if when_open else None, attended=attended))
    except EngineHungError:
        log.error("The engine has hung. Restarting.")
        _start_again(attended)
    if services.signals.restart.is_set():
        log.info("Restarting.")
        _start_again(attended=True)
    # Everything is stored. Python would now wait for the engine's thread, which may be in a long download.
    leaving = threading.Timer(EXIT_SECONDS, os._exit, [0])
    leaving.daemon = True
    leaving.start()


def _start_again(attended: bool) -> None:
    os.environ.update({RESTARTED: "yes"} if attended else {})
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
