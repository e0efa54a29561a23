"""Options that several commands share."""

from pathlib import Path

import click

from bot.config.settings import Config, load_config
from bot.ops.logs import configure_logging

DEFAULT_USER = "friend"  # in the terminal
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

_secrets: list[str] = []


def _remember(context: click.Context, _option: click.Parameter, path: Path | None) -> None:
    if path:
        context.meta["config"] = path


# Accepted before or after the subcommand.
config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    expose_value=False,
    callback=_remember,
    help="The settings file. Without it: ./config.toml, or else the defaults.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
seed_option = click.option("--seed", default=0, show_default=True, help="Seeds every random choice.")
limit_option = click.option("--limit", type=click.IntRange(min=1), help="Use only this many examples.")
engine_option = click.option("--engine", metavar="NAME", help="An engine from the settings.")
data_option = click.option("--data", required=True, type=EXISTING_FOLDER, help="The corpora's folder.")


def config_path() -> Path | None:
    path: Path | None = click.get_current_context().meta.get("config")
    return path


def current_config() -> Config:
    """Also starts logging, which must know the secrets to hide them."""
    config = load_config(config_path())
    _secrets[:] = config.secrets
    configure_logging(_secrets)
    return config


def secrets_in_use() -> list[str]:
    return _secrets
