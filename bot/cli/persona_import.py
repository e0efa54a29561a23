"""`staytrue persona import`, and the commands that change what it brought."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import click

from bot.app import engines_for, open_database
from bot.cli.options import config_option, current_config, engine_option
from bot.errors import UserError
from bot.personas import files, library
from bot.personas.listing import described, greeting_lines
from bot.personas.reading import check_readable, read_facts
from engine.api import Engines
from storage.database import Database
from storage.repositories.personas import PersonaVersion

TAKEN = "Give --name to import it under another, or --replace to make it the next version."


async def tell(news: str) -> None:
    click.echo(news, err=True)


@dataclass(frozen=True)
class _Importer:
    db: Database
    engines: Engines
    engine: str
    runner: asyncio.Runner

    def persona(self, path: Path, name: str | None, replaces: bool) -> tuple[PersonaVersion, Sequence[str]]:
        file = files.read_path(path)
        if not replaces:
            with self.db.snapshot() as store:  # before the wait for its facts
                library.check_free(store, name or file.persona.name, TAKEN)
        file = replace(file, persona=file.persona.changed(name=name)) if name else file
        file = self.runner.run(files.with_facts(file, self.engines, self.engine, tell))
        with self.db.transaction() as store:
            if replaces and (known := store.personas.id_of(library.slug_of(file.persona.name))):
                return library.revise(store, store.personas.latest(known), file.persona, file.avatar), file.notes
            return library.create(store, file.persona, file.avatar, TAKEN), file.notes

    def lorebook(self, path: Path, into: str) -> tuple[PersonaVersion, Sequence[str]]:
        book = files.read_lorebook(*files.contents(path))
        with self.db.transaction() as store:
            return library.change(store, into, book.added_to), book.notes


@contextmanager
def _importer(engine: str | None) -> Iterator[_Importer]:
    config = current_config()
    engine = config.settings.engine_named(engine or config.settings.engine.default)
    with open_database(config) as db, asyncio.Runner() as runner:
        yield _Importer(db, engines_for(config), engine, runner)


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
    with _importer(engine) as importer:
        for path in found:
            try:
                _show(*(importer.lorebook(path, into) if into else importer.persona(path, name, replaces)))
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
    with _importer(engine) as importer:
        with importer.db.snapshot() as store:
            version = library.find(store, name)
        persona = check_readable(library.persona_of(version))
        reading = importer.runner.run(read_facts(persona, importer.engines, importer.engine, tell))
        with importer.db.transaction() as store:
            version = library.revise_unchanged(store, version, reading.persona)
    _show(version, [reading.note])


@click.command()
@click.argument("name")
@click.argument("number", type=int, required=False)
@config_option
def greeting(name: str, number: int | None) -> None:
    """List a persona's greetings, or choose the alternate one of that NUMBER."""
    with open_database(current_config()) as db, db.transaction() as store:
        version = library.change(store, name, lambda one: one.with_greeting(number)) if number else None
        version = version or library.find(store, name)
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
