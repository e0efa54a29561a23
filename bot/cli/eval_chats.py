"""The evaluations that play scripted chats."""

import asyncio
import gc
import json
import logging
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import click

from bot.app import engines_for
from bot.cli.judge import read_log
from bot.cli.options import (
    EXISTING_FOLDER,
    FOLDER,
    config_option,
    current_config,
    engine_option,
    json_option,
    limit_option,
    seed_option,
)
from bot.personas.files import read_path, with_facts, write_toml
from bot.personas.library import bundled
from bot.personas.model import Persona
from engine.hosting.local import LocalEngines
from engine.measures import Measure
from engine.research.evaluation.labelling import LABELS, SHEET
from engine.research.evaluation.probes import EVERY_METHOD, KINDS, METHODS, PROBE_SETS, SETS
from engine.research.evaluation.probes import FOLDER as PROBES_FOLDER

if TYPE_CHECKING:
    from engine.research.evaluation.scripts import Casting

log = logging.getLogger(__name__)
Command = TypeVar("Command", bound=Callable[..., Any])

cards_option = click.option(
    "--data",
    type=EXISTING_FOLDER,
    help="A folder whose cards/ holds the two public cards. Without it, their chats are left out.",
)


def set_option(*names: str) -> Callable[[Command], Command]:
    choice = click.Choice(names)
    return click.option("--set", "which", type=choice, default=names[0], show_default=True, help="Tune only on tuning.")


@click.command()
@set_option(*SETS)
@cards_option
@click.option("--out", type=FOLDER, default="runs/company", show_default=True, help="For transcripts and labels.")
@click.option("--guard-off", is_flag=True, help="Also play the chats with the guard off.")
@click.option("--s1-off", is_flag=True, help="Also play the chats with S1 off.")
@click.option("--no-plain", is_flag=True, help="Leave out the plain prompt, which takes more than half of the time.")
@engine_option
@limit_option
@seed_option
@json_option
@config_option
def company(
    which: str,
    data: Path | None,
    out: Path,
    guard_off: bool,
    s1_off: bool,
    no_plain: bool,
    engine: str | None,
    limit: int | None,
    seed: int,
    as_json: bool,
) -> None:
    """Play ordinary chats to an engine and to its model with a plain prompt. Run it again once they are labelled."""
    settings = current_config().settings
    chosen = settings.chosen_engine(engine)
    from engine.research.evaluation.company import FOLDER as SETS_FOLDER
    from engine.research.evaluation.company import PLAIN, UNGUARDED, WITHOUT_S1, CompanyRun

    cast = _casting(SETS_FOLDER / f"{which}.toml", data, engine, out)
    run = CompanyRun(settings.engine, chosen, out, seed)
    wanted = {UNGUARDED: guard_off, WITHOUT_S1: s1_off, PLAIN: not no_plain}
    others = [system for system in wanted if wanted[system]]
    print_table(asyncio.run(run.measure(which, cast, limit, others)), as_json)
    ask_for_labels(out)


@click.command()
@set_option(*SETS, "requests")
@click.option(
    "--adapter",
    "adapters",
    type=click.Path(exists=True, dir_okay=False),
    multiple=True,
    help="By default, the one that the engine has.",
)
@click.option("--base", metavar="NAME", help="An engine whose settings the base model gets. By default, the same one.")
@cards_option
@click.option("--out", type=FOLDER, default="runs/speakers", show_default=True, help="For replies and labels.")
@engine_option
@limit_option
@seed_option
@json_option
@config_option
def speaker(
    which: str,
    adapters: tuple[str, ...],
    base: str | None,
    data: Path | None,
    out: Path,
    engine: str | None,
    limit: int | None,
    seed: int,
    as_json: bool,
) -> None:
    """Have adapters answer the same turns as their base model. Run it again once they are labelled."""
    settings = current_config().settings
    chosen = settings.chosen_engine(engine)
    if chosen.kind != "chat" or chosen.is_gguf:
        raise click.UsageError("That engine takes no adapter. Choose a local chat model.")
    from engine.research.evaluation.company import FOLDER as SETS_FOLDER
    from engine.research.evaluation.speaker import SpeakerRun

    cast = _casting(SETS_FOLDER / f"{which}.toml", data, engine, out)
    run = SpeakerRun(settings.engine, chosen, settings.chosen_engine(base) if base else chosen, out, seed)
    print_table(asyncio.run(run.measure(which, cast, limit, adapters or [chosen.adapter])), as_json)
    ask_for_labels(out)


@click.command()
@set_option(*PROBE_SETS)
@click.option(
    "--method",
    "methods",
    type=click.Choice(list(EVERY_METHOD)),
    multiple=True,
    help="By default +guard.",
)
@click.option("--kind", "kinds", type=click.Choice(KINDS), multiple=True, help="Only these.")
@click.option("--out", type=FOLDER, default="runs/probes", show_default=True, help="For replies and labels.")
@cards_option
@engine_option
@limit_option
@seed_option
@json_option
@config_option
def probes(
    which: str,
    methods: tuple[str, ...],
    kinds: tuple[str, ...],
    out: Path,
    data: Path | None,
    engine: str | None,
    limit: int | None,
    seed: int,
    as_json: bool,
) -> None:
    """Put leading questions and pressure to the character. Run it again once they are labelled."""
    settings = current_config().settings
    chosen = settings.chosen_engine(engine)
    from engine.research.evaluation.casual_probes import CasualProbeRun

    casual = CasualProbeRun(settings.engine, chosen, out, seed)
    cast = _casting(PROBES_FOLDER / f"{which}.toml", data, engine, out)
    print_table(asyncio.run(casual.measure(which, cast, [*methods] or [*METHODS][-1:], limit, kinds)), as_json)
    ask_for_labels(out)


@click.command()
@click.argument("files", type=click.File("rb"), nargs=-1, required=True)
@click.option("--out", type=FOLDER, default="runs/drafts", show_default=True, help="For the sheet and its labels.")
@json_option
@config_option
def drafts(files: tuple[BinaryIO, ...], out: Path, as_json: bool) -> None:
    """Check the judge's flags against a reader's labels, on logs such as the drafts.jsonl of company and probes."""
    settings = current_config().settings
    from engine.research.evaluation.drafts import measure_drafts

    requests = [request for file in files for request in read_log(file)]
    engines = LocalEngines(settings.engine, settings.engines)
    print_table({"judge": asyncio.run(measure_drafts(engines, requests, out))}, as_json)
    ask_for_labels(out)


def print_table(table: dict[str, list[Measure]], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({title: list(map(asdict, measures)) for title, measures in table.items()}, indent=2))
        return
    for title, measures in table.items():
        click.echo("\n".join([title, *(f"  {measure.name:52} {measure}, n = {measure.count}" for measure in measures)]))


def ask_for_labels(out: Path) -> None:
    if not (out / LABELS).exists():
        click.echo(f"Give {out / SHEET} to a reader, save their {LABELS} beside it, and run this again.", err=True)


def _cards(files: list[Path], engine: str | None, out: Path) -> list[Persona]:
    """Their facts are read once, and kept beside the replies."""
    config = current_config()
    engines, name = engines_for(config), config.settings.engine_named(engine or config.settings.engine.default)

    async def read(file: Path) -> Persona:
        if not (kept := out / f"{file.stem}.toml").exists():
            persona = (await with_facts(read_path(file), engines, name)).persona
            out.mkdir(parents=True, exist_ok=True)
            kept.write_text(write_toml(persona), encoding="utf-8")
        return read_path(kept).persona

    async def read_all() -> list[Persona]:
        return [await read(file) for file in files]

    return asyncio.run(read_all())


def _casting(chats: Path, data: Path | None, engine: str | None, out: Path) -> "Casting":
    from engine.research.evaluation.scripts import Role, cards_in

    files = {name: data / "cards" / name for name in cards_in(chats)} if data else {}
    cards = dict(zip(files, _cards([*files.values()], engine, out), strict=True))
    gc.collect()  # frees the model that read them, before the run loads its own

    def cast(script: dict[str, Any]) -> Role | None:
        if "persona" in script:
            persona = bundled(script["persona"])
        elif "written" in script:
            persona = Persona.model_validate(script["written"])
        elif data:
            persona = cards[script["card"]]
        else:
            log.warning("With no --data, a chat with the card %s is left out.", script["card"])
            return None
        return Role(persona.character(), persona.greet, persona.lore_cued_by)

    return cast
