"""`staytrue persona import`, and the commands that change what it brought."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from bot.actions import characters, lore
from bot.actions.rights import OPERATOR
from bot.app import engines_for, open_database
from bot.cli.options import config_option, current_config, engine_option
from bot.errors import UserError
from bot.personas import files, library
from bot.personas.listing import described, greeting_lines
from bot.services import Services
from storage.repositories.personas import PersonaVersion

TAKEN = "Give --name to import it under another, or --replace to make it the next version."


async def tell(news: str) -> None:
    click.echo(news, err=True)


async def _bring_in(
    services: Services, path: Path, name: str, replaces: bool, into: str
) -> tuple[PersonaVersion, Sequence[str]]:
    if into:
        book = await lore.read_book(OPERATOR, *files.contents(path))
        return await services.db.write(lore.add_book, OPERATOR, into, book), book.notes
    try:
        file = await characters.read_card(
            services, OPERATOR, *files.contents(path), tell, renamed=name, as_new=not replaces
        )
        if replaces:
            return await services.db.write(characters.put_in_place, OPERATOR, file), file.notes
        return await services.db.write(characters.create, OPERATOR, file.persona, file.avatar), file.notes
    except characters.TakenError as error:
        raise UserError(f"{error} {TAKEN}") from None


@contextmanager
def _services(engine: str | None) -> Iterator[Services]:
    config = current_config()
    engine = config.settings.engine_named(engine or config.settings.engine.default)
    with open_database(config) as db:
        yield Services(config, db, engines_for(config), {}, engine)


@click.command("import")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--name", help="Import it under this name.")
@click.option("--replace", "replaces", is_flag=True, help="If the name is taken, make this its next version.")
@click.option("--into", metavar="NAME", help="Add the files' lore to this persona.")
@engine_option
@config_option
def import_(paths: tuple[Path, ...], name: str | None, replaces: bool, into: str | None, engine: str | None) -> None:
    """Add personas from TOML, character cards or folders of them. Prints each name that it got, then its facts."""
    found = [file for path in paths for file in _files_at(path)]
    if not found:
        raise UserError("There are no persona files or cards to import there.")
    if (name and len(found) > 1) or (into and (name or replaces)):
        raise UserError("--name is for one file, and --into goes with neither --name nor --replace.")
    failures = 0
    with _services(engine) as services, asyncio.Runner() as runner:
        for path in found:
            try:
                _show(*runner.run(_bring_in(services, path, name or "", replaces, into or "")))
            except (UserError, OSError) as error:
                if len(found) == 1:
                    raise
                failures += 1
                click.echo(f"Skipped {path}: {getattr(error, 'strerror', None) or error}", err=True)
    if failures:
        raise UserError(f"{failures} of {len(found)} files were not imported.")


@click.command()
@click.argument("name")
@engine_option
@config_option
def reread(name: str, engine: str | None) -> None:
    """Read a persona's description for its facts again, as its next version."""
    with _services(engine) as services:
        read = asyncio.run(characters.reread(services, OPERATOR, name, tell))
        with services.db.transaction() as store:
            version = characters.keep_reread(store, OPERATOR, read)
    _show(version, [read.found.note])


@click.command()
@click.argument("name")
@click.argument("number", type=int, required=False)
@config_option
def greeting(name: str, number: int | None) -> None:
    """List a persona's greetings, or choose the alternate one of that NUMBER."""
    with open_database(current_config()) as db, db.transaction() as store:
        version = characters.choose_greeting(store, OPERATOR, name, number) if number else library.find(store, name)
    click.echo("\n".join(greeting_lines(library.persona_of(version))))


def _files_at(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for file in sorted(path.iterdir()):
        if file.is_file() and file.suffix.lower() in files.ENDINGS and not file.name.startswith("."):
            yield file
        elif not file.name.startswith("."):
            click.echo(f"Not used: {file}, which is not a persona file.", err=True)


def _show(version: PersonaVersion, notes: Sequence[str]) -> None:
    click.echo(f"{version.slug}\n{described(library.persona_of(version))}")
    for note in filter(None, notes):
        click.echo(note, err=True)
