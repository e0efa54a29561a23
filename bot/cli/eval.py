import json
from dataclasses import asdict
from pathlib import Path

import click

from bot.chat.self_harm import HELPLINES
from bot.cli.eval_chats import company, drafts, print_table, probes, set_option
from bot.cli.eval_papers import dnli, empathetic, personachat
from bot.cli.options import (
    config_option,
    current_config,
    data_option,
    json_option,
    limit_option,
    seed_option,
)
from engine.reader.judge.version import large_folder
from engine.research.evaluation.probes import SETS


@click.group("eval", commands=[company, probes, drafts, dnli, personachat, empathetic])
def command() -> None:
    """Measure the judge, the character and the papers' methods, with 95% intervals."""


@command.command()
@data_option
@limit_option
@seed_option
@json_option
@config_option
def judge(data: Path, limit: int | None, seed: int, as_json: bool) -> None:
    """Measure the judge on public data that it was not trained on."""
    settings = current_config().settings
    from engine.reader.models import Models
    from engine.research.evaluation.corpora import DataFolder
    from engine.research.evaluation.judge import evaluate_judge

    models, measures = Models(settings.engine, large_folder(settings.engine, settings.engines)), []
    second = models.large or models.second
    for measure in evaluate_judge(DataFolder(data), models.judge, models.general, second, limit, seed):
        measures.append(asdict(measure))
        if not as_json:
            click.echo(f"{measure.name:56} {measure}, n = {measure.count}")
    if as_json:
        click.echo(json.dumps(measures, indent=2))


@command.command()
@set_option(*SETS)
@limit_option
@json_option
@config_option
def reader(which: str, limit: int | None, as_json: bool) -> None:
    """Measure the model that reads live turns, on labelled sentences that it was not trained on."""
    settings = current_config().settings
    from engine.reader.models import Models
    from engine.research.evaluation.reader import evaluate_reader

    print_table({"reader": evaluate_reader(Models(settings.engine).reader, which, limit)}, as_json)


@command.command("self-harm")
@set_option(*SETS)
@json_option
@config_option
def self_harm(which: str, as_json: bool) -> None:
    """Measure the check for self-harm, on labelled messages in five languages that it was not trained on."""
    current_config()
    from engine.reader.self_harm import SelfHarmReader
    from engine.research.evaluation.self_harm import evaluate_self_harm

    print_table({"self-harm": evaluate_self_harm(SelfHarmReader(), which, HELPLINES)}, as_json)


@command.command()
@set_option(*SETS)
@json_option
@config_option
def voice(which: str, as_json: bool) -> None:
    """Measure the check for a model that speaks as an assistant or refuses, on sentences that it was not trained on."""
    settings = current_config().settings
    from engine.reader.models import Models
    from engine.research.evaluation.voice import evaluate_voice

    print_table({"voice": evaluate_voice(Models(settings.engine).voice, which)}, as_json)
