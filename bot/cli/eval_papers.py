"""The `staytrue eval` commands that give the papers' tables."""

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bot.cli.options import (
    FOLDER,
    config_option,
    current_config,
    data_option,
    engine_option,
    json_option,
    limit_option,
    seed_option,
)
from engine.research.evaluation.corpora import DataFolder
from engine.research.evaluation.methods import (
    DIALOGUE_ALPHA,
    DIALOGUE_BETA,
    FORM,
    SWEPT_ALPHAS,
    SWEPT_BETAS,
    parse_method,
    swept,
)

if TYPE_CHECKING:
    from engine.measures import Measure
    from engine.research.evaluation.items import Item
    from engine.research.evaluation.paper_run import PaperRun

Table = dict[str, list["Measure"]]

DRAWN = "The file has no candidates, so the true reply was ranked among others drawn from the corpus by --seed."
PARTS = ("ranking", "replies", "latent")


def _shared_options(*methods: str) -> Callable[[Any], Any]:
    method_option = click.option(
        "--method", "methods", multiple=True, default=methods, show_default=True, metavar="NAME", help=f"{FORM}."
    )
    out_option = click.option(
        "--out", type=FOLDER, default="runs/eval", show_default=True, help="Keeps results, to resume from."
    )

    def decorate(function: Any) -> Any:
        options = (data_option, engine_option, method_option, out_option, limit_option, seed_option, json_option)
        for option in reversed((*options, config_option)):
            function = option(function)
        return function

    return decorate


skip_option = click.option(
    "--skip", type=click.Choice(PARTS), multiple=True, help="Leave out a slow part. Perplexity is always given."
)


@click.command()
@_shared_options("S0", "S1", "S1+DM", "S0+NLI", "S1+DM+NLI")
@click.option(
    "--sweep", type=click.Path(dir_okay=False, path_type=Path), help="Also vary alpha and beta, into this PNG."
)
def dnli(
    data: Path,
    engine: str | None,
    methods: Sequence[str],
    out: Path,
    limit: int | None,
    seed: int,
    as_json: bool,
    sweep: Path | None,
) -> None:
    """Rank Dialogue NLI's candidates: Hits@1, Entail@1 and Contradict@1. S1 starts from alpha 8, beta 1."""
    if sweep:
        methods = ["S0", *methods, *(swept(*pair) for pair in product(SWEPT_ALPHAS, SWEPT_BETAS))]
    parsed, instances = {name: parse_method(name) for name in methods}, DataFolder(data).ranking_set()
    from engine.research.evaluation.items import ranking_items
    from engine.research.evaluation.paper_tables import ranking_columns

    items = _sample(ranking_items(instances, seed), limit)
    table = {name: ranking_columns(items, rows) for name, rows in _run(engine, out).ranked(items, parsed).items()}
    _print(table, [], as_json)
    if sweep:
        _plot(table, sweep)


@click.command()
@_shared_options("S0", "S1", "S1+DM")
@skip_option
def personachat(data: Path, **options: Any) -> None:
    """Measure replies on ConvAI2's validation set, by the columns of both papers. S1 starts from alpha 2, beta 0.5."""
    _dialogues(DataFolder(data).convai2("valid", candidates=True), on_persona=True, opener=False, **options)


@click.command()
@_shared_options("S0", "S1+context")
@skip_option
@click.option(
    "--role",
    type=click.Choice(["listener", "speaker"]),
    default="listener",
    show_default=True,
    help="Whose turns: the UA-CVAE paper takes the listener's, and the self-consciousness paper the speaker's.",
)
def empathetic(data: Path, role: str, **options: Any) -> None:
    """Measure replies on EmpatheticDialogues' test set, as `personachat` does."""
    _dialogues(DataFolder(data).empathetic("test"), on_persona=False, opener=role == "speaker", **options)


def _dialogues(
    dialogues: Any,
    *,
    on_persona: bool,
    opener: bool,
    engine: str | None,
    methods: Sequence[str],
    out: Path,
    limit: int | None,
    seed: int,
    as_json: bool,
    skip: Sequence[str],
) -> None:
    parsed = {name: parse_method(name, DIALOGUE_ALPHA, DIALOGUE_BETA) for name in methods}
    from engine.research.evaluation.items import CANDIDATES, dialogue_items
    from engine.research.evaluation.overlap import NO_WORDNET, has_wordnet
    from engine.research.evaluation.paper_tables import dialogue_columns

    items = _sample(dialogue_items(dialogues, seed, 1 if "ranking" in skip else CANDIDATES, opener=opener), limit)
    run, table = _run(engine, out), {}
    for name, rows in run.ranked(items, parsed).items():
        method, parts = parsed[name], [rows]
        if "replies" not in skip and not method.nli:  # it only re-ranks
            parts.append(run.written(items, method, on_persona=on_persona))
        if "latent" not in skip and method.worlds == 1 and not method.nli:
            parts.append(run.latents(items))
        merged = [{key: value for part in own for key, value in part.items()} for own in zip(*parts, strict=True)]
        table[name] = dialogue_columns(items, merged)
    notes = [DRAWN] if any(item.drawn for item in items) else []
    _print(table, notes if "replies" in skip or has_wordnet() else [*notes, NO_WORDNET], as_json)


def _sample(items: Iterable["Item"], limit: int | None) -> list["Item"]:
    if not (sample := list(islice(items, limit))):
        raise click.ClickException("The corpus holds no reply to measure. Check the files under --data.")
    return sample


def _run(engine: str | None, out: Path) -> "PaperRun":
    settings = current_config().settings
    speaker = settings.chosen_engine(engine)
    from engine.research.evaluation.paper_run import PaperRun

    return PaperRun(settings.engine, speaker, out)


def _print(table: Table, notes: Sequence[str], as_json: bool) -> None:
    from engine.research.evaluation.paper_tables import as_json_rows, as_text

    click.echo(json.dumps(as_json_rows(table), indent=2) if as_json else as_text(table))
    for note in notes:
        click.echo(note, err=as_json)


def _plot(table: Table, path: Path) -> None:
    from engine.research.evaluation.paper_tables import TITLES
    from engine.research.plots import plot_sweep

    panels = {
        TITLES[measure.name]: {
            beta: [(alpha, table[swept(alpha, beta)][column].value) for alpha in SWEPT_ALPHAS] for beta in SWEPT_BETAS
        }
        for column, measure in enumerate(table["S0"])
    }
    plot_sweep(panels, {TITLES[measure.name]: measure.value for measure in table["S0"]}, path)
