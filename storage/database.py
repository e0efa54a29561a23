"""Opens the database, and runs transactions off the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from cryptography.fernet import InvalidToken
from sqlalchemy import Connection, Text, bindparam, create_engine, event, make_url, select, type_coerce, update
from sqlalchemy.exc import ArgumentError, DatabaseError
from sqlalchemy.orm import Session

from storage.cipher import CIPHERS, Secret, cipher_for
from storage.errors import StorageError
from storage.models import Base
from storage.schema import migrate
from storage.store import Store

P = ParamSpec("P")
T = TypeVar("T")

BUSY_TIMEOUT_SECONDS = 30
ENCRYPT_BATCH_ROWS = 2000
KEY_CHECK = "key_check"


def sqlite_path(url: str) -> Path:
    try:
        parts = make_url(url)
    except ArgumentError:
        parts = None
    if not parts or parts.get_backend_name() != "sqlite" or parts.database in (None, "", ":memory:"):
        raise StorageError('[database] url must name a SQLite file, as in "sqlite:////srv/staytrue.db".')
    return Path(str(parts.database)).expanduser().absolute()


class Database:
    """`key` opens an encrypted database, and encrypts one that holds no chat text yet."""

    def __init__(self, url: str, key: str | None = None) -> None:
        self.path = sqlite_path(url)
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        # Errors must not carry their parameters, which are chat text, into the log.
        self._engine = create_engine(
            f"sqlite:///{self.path}", connect_args={"timeout": BUSY_TIMEOUT_SECONDS}, hide_parameters=True
        )
        event.listen(self._engine, "connect", _configure)
        event.listen(self._engine, "begin", _begin)
        self._reader = self._engine.execution_options(reading=True)
        self._writer_thread = ThreadPoolExecutor(1, "database")
        try:
            migrate(self._engine)
            self._unlock(key)
        except (DatabaseError, sqlite3.DatabaseError) as error:
            cause = getattr(error, "orig", error)
            raise StorageError(
                f"Cannot open the database {self.path} ({cause}). Check the file and its folder."
            ) from error

    @property
    def encrypted(self) -> bool:
        return self._engine.dialect in CIPHERS

    @contextmanager
    def transaction(self) -> Iterator[Store]:
        with Session(self._engine) as session, session.begin():
            yield Store(session)

    @contextmanager
    def snapshot(self) -> Iterator[Store]:
        """For reading only. It blocks no writer, however long it takes."""
        with Session(self._reader) as session:
            yield Store(session)

    async def write(self, job: Callable[Concatenate[Store, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `job` as one transaction. Jobs run in the order they were given."""

        def run() -> T:
            with self.transaction() as store:
                return job(store, *args, **kwargs)

        return await asyncio.wrap_future(self._writer_thread.submit(run))

    async def read(self, job: Callable[Concatenate[Store, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        def run() -> T:
            with self.snapshot() as store:
                return job(store, *args, **kwargs)

        return await asyncio.to_thread(run)

    def scrub(self) -> None:
        """Empty the write-ahead log, which still holds the old bytes of deleted rows."""
        with closing(self._engine.raw_connection()) as connection:
            connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def encrypt(self, key: str) -> None:
        """Encrypt every text column in one transaction. No other process may have the database open."""
        cipher = cipher_for(key)
        with Session(self._engine) as session, session.begin():
            CIPHERS[self._engine.dialect] = cipher
            for table in Base.metadata.sorted_tables:
                for column in (column for column in table.columns if isinstance(column.type, Secret)):
                    _rewrite(session.connection(), column)
            Store(session).state.set(KEY_CHECK, cipher.encrypt(b"staytrue").decode())
        self.scrub()

    def close(self) -> None:
        self._writer_thread.shutdown()
        self._engine.dispose()

    def _unlock(self, key: str | None) -> None:
        with self.snapshot() as store:
            check, unused = store.state.get(KEY_CHECK), store.inbox.was_never_used()
        if check and not key:
            raise StorageError(f"{self.path} is encrypted, and STAYTRUE_KEY is not set. Put the key back in .env.")
        if check and key:
            try:
                cipher_for(key).decrypt(check)
            except InvalidToken:
                raise StorageError(f"STAYTRUE_KEY is not the key that {self.path} was encrypted with.") from None
            CIPHERS[self._engine.dialect] = cipher_for(key)
        elif key and unused:
            self.encrypt(key)


def _rewrite(connection: Connection, column: Any) -> None:
    """Read a column as it is stored, and write it back through the cipher."""
    table, last = column.table, 0
    plain = select(table.c.id, type_coerce(column, Text)).order_by(table.c.id).limit(ENCRYPT_BATCH_ROWS)
    statement = update(table).where(table.c.id == bindparam("row")).values({column: bindparam("value")})
    while rows := connection.execute(plain.where(table.c.id > last)).all():
        connection.execute(statement, [{"row": row, "value": value} for row, value in rows])
        last = rows[-1][0]


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # _begin opens transactions, not the driver
    for pragma in ("journal_mode=WAL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection) -> None:
    # Under WAL, a transaction that reads and only then asks to write fails at once if another wrote in between.
    connection.exec_driver_sql("BEGIN" if connection.get_execution_options().get("reading") else "BEGIN IMMEDIATE")
