from pathlib import Path

import click

from bot.cli.options import FOLDER, config_option, current_config, data_option, engine_option, limit_option, seed_option


@click.group("train")
def command() -> None:
    """Train the small weights that ship with Staytrue. Run the same command again to resume."""


@command.command()
@data_option
@click.option("--out", type=FOLDER, default="runs/judge", show_default=True)
@limit_option
@seed_option
@config_option
def judge(data: Path, out: Path, limit: int | None, seed: int) -> None:
    """Train the judge's adapter, and set its thresholds."""
    settings = current_config().settings
    from engine.devices import place
    from engine.evaluation.corpora import DataFolder
    from engine.training.judge import train_judge

    train_judge(DataFolder(data), out, place(settings.engine.device), seed, limit)
    click.echo(f"To use it, set this under [engine]: judge = '{out.absolute()}'")


@command.command()
@engine_option
@click.option("--out", type=FOLDER, default="runs/speaker", show_default=True)
@limit_option
@seed_option
@config_option
def speaker(engine: str | None, out: Path, limit: int | None, seed: int) -> None:
    """Train a chat model's adapter on the bundled lessons."""
    settings = current_config().settings
    name = settings.engine_named(engine or "chat")
    if settings.engines[name].kind != "chat":
        raise click.UsageError(f'The engine {name} is not of the kind "chat".')
    from engine.devices import place
    from engine.training.speaker import train_speaker

    adapter = train_speaker(settings.engines[name].source, out, place(settings.engine.device), seed, limit)
    click.echo(f"To use it, set this under [engines.{name}]: adapter = '{adapter.absolute()}'")
