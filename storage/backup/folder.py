"""Backups. Each is a SQLite file, whichever database it came from. Encrypted text stays encrypted in it."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from sqlalchemy.exc import DatabaseError

from storage.backends.protocol import Backend
from storage.backends.sqlite import ENDINGS, Sqlite, copy_file, is_sound
from storage.backup.copying import copy_rows
from storage.errors import StorageError
from storage.schema import migrate, revision_of

NIGHTLY_BACKUPS = 7


@dataclass(frozen=True)
class Backups:
    folder: Path

    def new_path(self, occasion: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        return self.folder / f"staytrue-{datetime.now(UTC):%Y-%m-%d-%H%M%S.%f}-{occasion}.db"

    def files(self, occasion: str = "") -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob(f"staytrue-*{occasion}.db"), key=lambda file: (file.stat().st_mtime, file))

    def is_being_written(self) -> bool:
        remove_abandoned(self.folder)
        return any(self.folder.glob(".partial-*/staytrue.db"))

    def expire(self, before: float) -> None:
        """The newest stays whatever its age, since it holds the personas too."""
        for file in self.files()[:-1]:
            if file.stat().st_mtime < before:
                _remove(file)

    def add_nightly(self, backend: Backend) -> None:
        """An older one goes only once the new one is known to be sound."""
        file = self.new_path("nightly")
        sizes = [one.stat().st_size for one in ([backend.path] if isinstance(backend, Sqlite) else self.files()[-1:])]
        if shutil.disk_usage(self.folder).free < 2 * sum(sizes):  # the bot itself needs the rest
            raise StorageError(f"The disk has no room for a backup in {self.folder}.")
        if not is_sound(write_backup(backend, file)):
            _remove(file)
            raise StorageError(f"{backend.name} is damaged. Stop the bot, and run `staytrue db restore` with a backup.")
        for old in [one for one in self.files("nightly") if one != file][: 1 - NIGHTLY_BACKUPS]:
            _remove(old)


def _remove(file: Path) -> None:
    for ending in ENDINGS:
        Path(f"{file}{ending}").unlink(missing_ok=True)


@contextmanager
def scratch_file(folder: Path) -> Iterator[Path]:
    """On the same disk as `folder`, because the system's temporary folder may be memory, or not encrypted."""
    remove_abandoned(folder)
    with TemporaryDirectory(prefix=".partial-", dir=folder) as scratch, FileLock(Path(scratch, "lock")):
        yield Path(scratch, "staytrue.db")


def remove_abandoned(folder: Path) -> None:
    """The scratch files of backups and restores that were killed. One that is in use has its lock held."""
    for file in folder.glob(".partial-*/staytrue.db"):
        with suppress(OSError):  # filelock's Timeout is one
            FileLock(file.with_name("lock")).acquire(blocking=False).lock.release()
            shutil.rmtree(file.parent)


def write_backup(backend: Backend, file: Path) -> Path:
    """The file appears whole or not at all."""
    if file.exists():
        raise StorageError(f"{file} is already there. Choose another name.")
    if not file.parent.is_dir():
        raise StorageError(f"There is no folder {file.parent}.")
    if isinstance(backend, Sqlite) and not backend.path.exists():
        raise StorageError(f"There is no database at {backend.name} yet.")
    with scratch_file(file.parent) as partial:
        try:
            if isinstance(backend, Sqlite):
                copy_file(backend.path, partial)
            else:
                target = Sqlite(partial)
                migrate(target, revision_of(backend) or "head")
                copy_rows(backend, target)
                target.pool.dispose()
        except (DatabaseError, sqlite3.DatabaseError) as error:
            raise StorageError(f"Cannot back {backend.name} up ({getattr(error, 'orig', error)}).") from error
        return partial.rename(file)
