import asyncio
import os
from pathlib import Path

import click
import tomli_w

from bot.cli.options import config_option, config_path
from bot.config.key import KEEP_A_COPY, add_key
from bot.config.reference import commented_config
from bot.config.settings import TOKEN_VARIABLES, Config, load_config
from bot.config.suggesting import suggestion
from storage.backends.sqlite import PRIVATE_FILE, Sqlite
from storage.encryption import is_encrypted


@click.command("init")
@click.option("--look", is_flag=True, help="Offer the models of an Ollama, llama.cpp, KoboldCpp or LM Studio here.")
@config_option
def command(look: bool) -> None:
    """Write a config.toml, and a .env with a new encryption key. Nothing is overwritten."""
    path = config_path() or Path("config.toml")
    text, own = commented_config(), _own_engine() if look else ""
    if own:
        text = text.replace('# default = "chat"', 'default = "own"') + f"\n{own}"
    if not _create(path, text, 0o644) and own:
        click.echo(f'To use that model, set default = "own" under [engine], and add this at the end:\n\n{own}')
    config = load_config(path)
    env, advice = config.env_file, "# Keep this file private. A platform starts when its token is set.\n"
    _create(env, advice + "".join(f"{name}=\n" for name in TOKEN_VARIABLES.values()), PRIVATE_FILE)
    if not config.key and _is_encrypted_already(config):
        click.echo(f"The database is encrypted already, and only its own key opens it. Put that into {env}.")
    elif not config.key:
        add_key(env)
        click.echo(f"{env} has a new key, and any chats so far are encrypted with it at the next start. {KEEP_A_COPY}")
        if env.resolve().is_relative_to(config.home.resolve()):
            click.echo(f"{env} is inside the data folder. Move the key elsewhere, or it protects nothing.")
    if not own and (larger := suggestion()):
        click.echo(larger)
    click.echo(f"Next: put a bot token into {env}, then run `staytrue doctor`.")


def _is_encrypted_already(config: Config) -> bool:
    """Only the default database is looked at, since a server may not be set up yet."""
    return (
        not config.settings.database.url
        and config.default_database.exists()
        and is_encrypted(Sqlite(config.default_database))
    )


def _own_engine() -> str:
    """The section for the model that the owner chooses, if any."""
    from engine.writers.openai.finding import find_models

    if not (found := asyncio.run(find_models())):
        click.echo("No model server with a model answers at its usual port. docs/own-model.md says how to name one.")
        return ""
    for number, one in enumerate(found, start=1):
        click.echo(f"{number}. {one.model}, on {one.server}")
    if not (number := click.prompt("Which model? 0 keeps Staytrue's own", 1, type=click.IntRange(0, len(found)))):
        return ""
    chosen = found[number - 1]
    return tomli_w.dumps({"engines": {"own": {"kind": "openai", "url": chosen.url, "model": chosen.model}}})


def _create(path: Path, text: str, mode: int) -> bool:
    try:
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(text)
    except FileExistsError:
        click.echo(f"Kept {path}, which is already there.")
        return False
    click.echo(f"Wrote {path}.")
    return True
