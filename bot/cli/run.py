import asyncio

import click

from bot.app import open_database, serve, sole_runner
from bot.cli.chat import open_chat
from bot.cli.options import config_option, current_config
from bot.errors import UserError
from bot.platforms import services_for
from bot.services import Services
from engine.local import LocalEngine

NO_TOKEN = (
    "No bot token is set. To go online, run `staytrue init`, and put TELEGRAM_BOT_TOKEN or DISCORD_BOT_TOKEN "
    "into .env. docs/telegram.md and docs/discord.md say where to get one."
)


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
    with sole_runner(config), open_database(config) as db:
        platforms = services_for(config)
        engine = LocalEngine(config.settings.engine, config.settings.engines)
        asyncio.run(serve(Services(config, db, engine, dict(platforms)), platforms))
