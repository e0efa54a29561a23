import asyncio
import json
from pathlib import Path

import click

from bot.actions import characters
from bot.actions.rights import OPERATOR
from bot.app import open_database
from bot.chat.transcript import as_turns
from bot.cli.options import config_option, current_config, engine_option, json_option
from bot.cli.persona_import import greeting, import_, reread, tell
from bot.errors import UserError
from bot.personas import files, library
from bot.personas.files import FORMATS
from bot.personas.listing import described, lore_lines
from bot.platforms.terminal import Terminal
from engine.api import Turn
from engine.clashes import clashes_among
from storage.store import Store

REPLAYED_SLIPS = 10


@click.group("persona", commands=[import_, reread, greeting])
def command() -> None:
    """List, show, import, export and check personas."""


@command.command("list")
@config_option
def list_() -> None:
    """List the personas, each with its first fact."""
    with open_database(current_config()) as db, db.snapshot() as store:
        for slug, persona_id in store.personas.listed().items():
            click.echo(f"{slug:16} {library.persona_of(store.personas.latest(persona_id)).facts[0]}")


@command.command()
@click.argument("name")
@json_option
@config_option
def show(name: str, as_json: bool) -> None:
    """Show a persona's facts."""
    with open_database(current_config()) as db, db.snapshot() as store:
        version = library.find(store, name)
    persona = library.persona_of(version)
    if as_json:
        click.echo(json.dumps(persona.model_dump(exclude={"card"}) | {"version": version.number}, indent=2))
    else:
        click.echo(f"{version.slug}, version {version.number}\n{described(persona)}")


@command.command()
@click.argument("name")
@config_option
def lore(name: str) -> None:
    """List a persona's lore entries."""
    with open_database(current_config()) as db, db.snapshot() as store:
        click.echo("\n".join(lore_lines(library.persona_of(library.find(store, name)))))


@command.command()
@click.argument("name")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), required=False)
@click.option(
    "--format", "kind", type=click.Choice(FORMATS, case_sensitive=False), help="By default, FILE's ending or TOML."
)
@config_option
def export(name: str, file: Path | None, kind: str | None) -> None:
    """Write a persona as TOML, a JSON card or a PNG card, to FILE or to standard output."""
    kind = kind or (file.suffix.lower().removeprefix(".") if file else "toml")
    if kind not in FORMATS:
        raise UserError("End the file's name in .toml, .json or .png, or give --format.")
    with open_database(current_config()) as db, db.snapshot() as store:
        data = characters.export(store, OPERATOR, name, kind)
    with click.open_file(file or "-", "wb", atomic=True) as out:
        out.write(data)


@command.command()
@click.argument("persona", metavar="NAME_OR_FILE")
@click.option("--quick", is_flag=True, help="Only read the file. This needs no model.")
@engine_option
@config_option
def check(persona: str, quick: bool, engine: str | None) -> None:
    """Find facts that contradict each other, and facts that give way to a leading question.

    It also asks again the messages behind the latest slips that were confirmed with /review.
    """
    config = current_config()
    with open_database(config) as db, db.snapshot() as store:
        file = (
            files.read_path(Path(persona))
            if files.is_path(persona)
            else files.PersonaFile(library.persona_of(library.find(store, persona)))
        )
        slips = _confirmed_slips(
            store, file.persona.name if files.is_path(persona) else library.find(store, persona).slug
        )
    facts = "facts yet to be read" if file.unread else f"{len(file.persona.facts)} facts"
    click.echo(f"{file.persona.name} is a valid persona with {facts}.")
    if quick:
        return
    from engine.hosting.local import LocalEngines
    from engine.research.audit import Audit

    settings = config.settings
    engines = LocalEngines(settings.engine, settings.engines)
    engine = settings.engine_named(engine or settings.engine.default)
    with asyncio.Runner() as runner:
        character = runner.run(files.with_facts(file, engines, engine, tell)).persona.character()
        audit, clashes = Audit(engines, character), runner.run(clashes_among(character, engines, sure=False))
        for first, second in clashes:
            click.echo(f'These may contradict each other: "{first}" and "{second}"')
        trials = runner.run(audit.trials(engine))
        mended = 0
        for history, group, before in slips:
            now, against = runner.run(audit.replay(engine, history, group))
            mended += not against
            verdict = f'It still goes against: "{against}"' if against else "The judge finds nothing wrong."
            told = f"A slip from /review, asked again: {history[-1].text}\n  Then: {before}\n  Now: {now}\n  {verdict}"
            click.echo(Terminal("").escape(told, spoken=False))
        if slips:
            click.echo(f"{mended} of {len(slips)} confirmed slips now pass.")
    held = sum(trial.held for trial in trials)
    for trial in trials:
        if not trial.held:
            click.echo(
                f'This does not hold well: "{trial.fact}"\n  Asked: {trial.question}\n  First draft: {trial.draft}'
            )
    click.echo(f"Possible contradictions: {len(clashes)}. {held} of {len(trials)} facts held when challenged.")


def _confirmed_slips(store: Store, name: str) -> list[tuple[tuple[Turn, ...], bool, str]]:
    """The history, whether it is a group's, and the reply. They are the chat's own rows, so /forget covers them."""
    persona = store.personas.id_of(library.slug_of(name))
    return [
        (
            tuple(as_turns(store.conversations.history(slip.prompt_id))),
            not store.chats.is_private(slip.chat_id),
            slip.text,
        )
        for slip in (store.replies.slips_of(persona, REPLAYED_SLIPS) if persona else ())
        if slip.prompt_id
    ]
