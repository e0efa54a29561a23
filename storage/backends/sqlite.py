"""The default database: one file, for one running bot."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, create_engine, event

from storage.backends.locks import Locks
from storage.errors import OccupiedError

BUSY_TIMEOUT_SECONDS = 5
SCRUB_WAIT_SECONDS = 0.2  # for readers to finish; no write goes through meanwhile
PASSING_ERRORS = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_IOERR")
PRIVATE_FILE = 0o600
ENDINGS = ("", "-wal", "-shm")  # of a database's files
DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class Sqlite:
    shared = False

    def __init__(self, file: str | Path) -> None:
        self.path = Path(file).expanduser().absolute()
        self.name = str(self.path)
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        # Errors must not carry their parameters, which are chat text, into the log.
        self.pool = create_engine(
            URL.create("sqlite", database=self.name),
            connect_args={"timeout": BUSY_TIMEOUT_SECONDS},
            hide_parameters=True,
        )
        event.listen(self.pool, "do_connect", lambda *_: _keep_private(self.path))
        event.listen(self.pool, "connect", _configure)
        event.listen(self.pool, "begin", _begin)

    def occupy(self, *, alone: bool) -> AbstractContextManager[object]:
        try:
            return FileLock(f"{self.path}.lock").acquire(blocking=False)
        except Timeout:
            raise OccupiedError(f"Another `staytrue run` is using {self.path}. Stop it first.") from None

    @contextmanager
    def altering(self) -> Iterator[Connection]:
        with self.pool.connect() as connection:
            # SQLite alters a table by rebuilding it, and with foreign keys on that deletes its children.
            connection.connection.cursor().execute("PRAGMA foreign_keys=OFF")
            try:
                with connection.begin():
                    yield connection
            finally:
                connection.invalidate()  # so that the pool never lends it out like this

    def locks(self) -> Locks:
        return Locks()

    def is_passing(self, error: BaseException) -> bool:
        return str(getattr(error, "sqlite_errorname", "")).startswith(PASSING_ERRORS)

    def is_damage(self, error: BaseException | None) -> bool:
        return str(getattr(error, "sqlite_errorname", "")).startswith(DAMAGE)

    def scrub(self) -> bool:
        """The write-ahead log still holds them, and cannot be emptied while anyone reads from it."""
        try:
            with closing(sqlite3.connect(self.path, timeout=SCRUB_WAIT_SECONDS)) as connection:
                is_blocked, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        except sqlite3.OperationalError:
            return False
        return not is_blocked

    def rebuild(self) -> bool:
        try:
            with closing(sqlite3.connect(self.path, timeout=BUSY_TIMEOUT_SECONDS)) as connection:
                connection.execute("VACUUM")
        except sqlite3.OperationalError:
            return False
        return self.scrub()


def _keep_private(file: Path) -> None:
    """SQLite gives the files that it makes beside a database the database's own mode."""
    with suppress(FileExistsError):  # to open and close one that exists would drop this process's locks on it
        file.touch(PRIVATE_FILE, exist_ok=False)
    for ending in ENDINGS:
        with suppress(FileNotFoundError, PermissionError):
            Path(f"{file}{ending}").chmod(PRIVATE_FILE)


def copy_file(source: Path, target: Path) -> None:
    """Page by page, as of one moment, whoever is writing to either."""
    _keep_private(target)
    with (
        closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=rw", uri=True)) as reader,
        closing(sqlite3.connect(target)) as writer,
    ):
        reader.backup(writer)


def is_sound(file: Path) -> bool:
    with closing(sqlite3.connect(file)) as connection:
        intact = connection.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",)
        return intact and not connection.execute("PRAGMA foreign_key_check").fetchone()


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # _begin opens transactions, not the driver
    for pragma in ("journal_mode=WAL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection) -> None:
    # Under WAL, a transaction that reads and only then asks to write fails at once if another wrote in between.
    connection.exec_driver_sql("BEGIN" if connection.get_execution_options().get("reading") else "BEGIN IMMEDIATE")
