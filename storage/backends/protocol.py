"""What differs between SQLite and PostgreSQL."""

from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import Connection, Engine, make_url
from sqlalchemy.exc import ArgumentError

from storage.backends.locks import Locks
from storage.backends.sqlite import Sqlite
from storage.errors import StorageError


class Backend(Protocol):
    """Writers take turns: a transaction starts once the one before it has ended, in any process.

    A connection with the execution option `reading` gets a snapshot instead, and waits for nobody. One with `scopes`
    may run beside others that have none of its scopes.
    """

    pool: Engine
    name: str  # for messages; it holds no password
    shared: bool  # several bots may run on it at once

    def occupy(self, *, alone: bool) -> AbstractContextManager[object]:
        """Held while a bot runs, or `alone` while the database is rewritten. Raises StorageError if it is taken."""

    def altering(self) -> AbstractContextManager[Connection]:
        """A transaction in which to change the schema."""

    def locks(self) -> Locks: ...

    def is_passing(self, error: BaseException) -> bool:
        """True of a driver's error that waiting can cure, such as a lock or a full disk."""

    def is_damage(self, error: BaseException) -> bool:
        """True of a driver's error that only a restore can cure."""

    def scrub(self) -> bool:
        """Get rid of deleted rows' bytes, as far as this database can. False if that must be tried again."""

    def rebuild(self) -> bool:
        """The same for all that the database has ever held. It takes as long as a copy."""


def backend_for(url: str) -> Backend:
    try:
        parts = make_url(url)
    except (ArgumentError, ValueError):
        parts = None
    if parts and parts.get_backend_name() == "sqlite" and parts.database and parts.database != ":memory:":
        return Sqlite(parts.database)
    if parts and parts.get_backend_name() in ("postgresql", "postgres"):
        try:
            from storage.backends.postgres import Postgres
        except ImportError:
            raise StorageError("PostgreSQL needs an extra. In Staytrue's folder: pip install '.[postgres]'") from None
        return Postgres(parts)
    raise StorageError(
        'A database URL names a SQLite file, as in "sqlite:////srv/staytrue.db", or a PostgreSQL database, as in '
        '"postgresql://user:password@host/staytrue".'
    )
