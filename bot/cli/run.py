import asyncio
import logging
import os
import sys
import threading
from collections.abc import Callable
from functools import partial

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


@click.command("run")
@click.option("--headless", is_flag=True, help="With no token, fail instead of opening the terminal chat.")
@config_option
def command(headless: bool) -> None:
    """Start every platform whose token is set, the scheduler and the dashboard."""
    config = current_config()
    if not config.tokens:
        if headless:
            raise UserError(NO_TOKEN)
        click.echo(f"{NO_TOKEN}\nUntil then, you can chat here.\n", err=True)
        open_chat(config)
        return
    run_bot(config)


def run_bot(config: Config, when_open: Callable[[Database], None] | None = None) -> None:
    keep_secrets_private(config)
    try:
        with (
            backend_for(config.database_url).occupy(alone=False),
            open_database(config := with_key(config), occupied=True) as db,
        ):
            services = Services(config, db, engines_for(config), {})
            asyncio.run(serve(services, partial(when_open, db) if when_open else None))
    except EngineHungError:
        log.error("The engine has hung.")
        services.signals.restart.set()
    if services.signals.restart.is_set():
        log.info("Restarting.")
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    # Everything is stored. Python would now wait for the engine's thread, which may be in a long download.
    leaving = threading.Timer(EXIT_SECONDS, os._exit, [0])
    leaving.daemon = True
    leaving.start()
