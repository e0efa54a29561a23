import asyncio
import logging
import os
import sys
import threading

import click

from bot.app import engines_for, open_database, serve
from bot.cli.chat import open_chat
from bot.cli.options import config_option, current_config
from bot.config.key import keep_secrets_private, with_key
from bot.errors import UserError
from bot.ops.watchdog import EngineHungError
from bot.platforms import services_for
from bot.services import Services
from storage.backends.protocol import backend_for

log = logging.getLogger(__name__)

NO_TOKEN = (
    "No bot token is set. To go online, run `staytrue init`, and put TELEGRAM_BOT_TOKEN or DISCORD_BOT_TOKEN "
    "into .env. docs/telegram.md and docs/discord.md say where to get one."
)
EXIT_SECONDS = 1.5


@click.command("run")
@click.option("--headless", is_flag=True, help="With no token, fail instead of opening the terminal chat.")
@config_option
def command(headless: bool) -> None:
    """Start every platform whose token is set, and the scheduler."""
    config = current_config()
    if not config.tokens:
        if headless:
            raise UserError(NO_TOKEN)
        click.echo(f"{NO_TOKEN}\nUntil then, you can chat here.\n", err=True)
        open_chat(config)
        return
    keep_secrets_private(config)
    try:
        with (
            backend_for(config.database_url).occupy(alone=False),
            open_database(config := with_key(config), occupied=True) as db,
        ):
            platforms = services_for(config)
            asyncio.run(serve(Services(config, db, engines_for(config), dict(platforms)), platforms))
    except EngineHungError:
        log.error("The engine has hung. Restarting.")
        os.execv(sys.executable, sys.orig_argv)
    # Everything is stored. Python would now wait for the engine's thread, which may be in a long download.
    leaving = threading.Timer(EXIT_SECONDS, os._exit, [0])
    leaving.daemon = True
    leaving.start()
