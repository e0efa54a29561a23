"""The `staytrue` command. Each subcommand is one module, imported only when it is used."""

import io
import sys
import traceback
from importlib import import_module
from typing import Any

import click

from bot.cli.options import config_option, secrets_in_use
from bot.errors import UserError
from bot.ops.logs import redact
from engine.errors import EngineError
from storage.errors import StorageError

COMMANDS = (
    "run",
    "web",
    "chat",
    "init",
    "doctor",
    "persona",
    "history",
    "report",
    "judge",
    "db",
    "serve-engine",
    "eval",
    "train",
    "data",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> Any:
        return import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (UserError, EngineError, StorageError) as error:
            raise click.ClickException(redact(str(error), secrets_in_use())) from None
        except OSError as error:
            if not error.filename:
                raise
            raise click.ClickException(f"{error.filename}: {error.strerror}.") from None


@click.group(cls=_Commands)
@click.version_option(package_name="staytrue")
@config_option
def cli() -> None:
    """A character bot for Telegram and Discord that stays in character."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # into a file or a pipe, Windows would use a code page with no emoji
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        cli(prog_name="staytrue")
    except Exception:
        sys.exit(redact(traceback.format_exc(), secrets_in_use()))
