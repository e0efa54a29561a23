"""Opens the database, and runs transactions off the event loop."""

import asyncio
import logging
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy.exc import DatabaseError

from storage.backends.protocol import Backend
from storage.backup.folder import Backups, write_backup
from storage.cipher import CIPHERS
from storage.committer import Committer, Job
from storage.encryption import KEY_CHECK, unlock
from storage.errors import StorageError
from storage.schema import migrate, needs_upgrade, revision_of
from storage.store import Store

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

RETRY_SECONDS = 0.5


class Database:
    """`key` opens an encrypted database, and encrypts a plain one.

    An older database is copied into `backups`, then migrated.
    """

    def __init__(self, backend: Backend, key: str | None = None, backups: Backups | None = None) -> None:
        self.backend = backend
        self.trouble: str | None = None  # why writes are waiting
        self.damage: str | None = None  # it stays set, since work on other pages goes on as if all were well
        self.unscrubbed = True  # deleted rows' bytes may be left, as by an earlier run
        self._engine = backend.pool
        self._reader = self._engine.execution_options(reading=True)
        self._committer = Committer(self._commit)
        self._closing = threading.Event()
        try:
            if not revision_of(backend):
                migrate(backend)
            unlock(backend, key)  # first, so that a wrong key changes nothing, and no plain copy is made
            if needs_upgrade(backend):
                if backups:
                    kept = write_backup(backend, backups.new_path("before-upgrade"))
                    log.info("Upgrading the database. The old one is kept as %s.", kept)
                migrate(backend)
        except (DatabaseError, sqlite3.DatabaseError) as error:
            cause = getattr(error, "orig", error)
            raise StorageError(
                f"Cannot open the database {backend.name} ({cause}). Check it, and [database] url."
            ) from error
        self.locks = backend.locks()

    @property
    def encrypted(self) -> bool:
        return self._engine.dialect in CIPHERS

    @contextmanager
    def transaction(self, scopes: Collection[str] = ()) -> Iterator[Store]:
        with self._engine.connect() as connection, connection.execution_options(scopes=scopes).begin():
            store = Store(connection)
            if not self.encrypted and store.state.get(KEY_CHECK):
                raise StorageError(f"{self.backend.name} has been encrypted meanwhile. Start this command again.")
            yield store

    @contextmanager
    def snapshot(self) -> Iterator[Store]:
        """For reading only. It blocks no writer, however long it takes."""
        with self._reader.connect() as connection:
            yield Store(connection)

    async def write(self, job: Callable[Concatenate[Store, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `job` as one transaction. Jobs run in the order they were given.

        On a full disk or a locked database it waits and runs again, so nothing is dropped and nothing overtakes it.
        """
        return await self.write_in((), job, *args, **kwargs)

    async def write_in(
        self, scopes: Collection[str], job: Callable[Concatenate[Store, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """For a job that changes only the rows of some chats or users. Other bots go on writing for the rest.

        It may share its transaction with other such jobs.
        """
        result: T = await asyncio.wrap_future(
            self._committer.submit(Job(lambda store: job(store, *args, **kwargs), scopes))
        )
        return result

    async def read(self, job: Callable[Concatenate[Store, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        def run() -> T:
            with self._noting_damage(), self.snapshot() as store:
                return job(store, *args, **kwargs)

        return await asyncio.to_thread(run)

    async def scrub(self) -> bool:
        """Whether deleted rows' bytes are gone."""
        self.unscrubbed = False
        if not (done := await asyncio.to_thread(self.backend.scrub)):
            self.unscrubbed = True
        return done

    def close(self) -> None:
        self._closing.set()
        self._committer.close()
        self.locks.close()
        self._engine.dispose()

    def _commit(self, jobs: Sequence[Job]) -> list[Any]:
        scopes = {scope for job in jobs for scope in job.scopes}
        while True:
            try:
                with self._noting_damage(), self.transaction(scopes) as store:
                    results = [job.run(store) for job in jobs]
            except DatabaseError as error:
                self._wait_out(error)
            else:
                self.trouble = None
                return results

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        try:
            yield
        except DatabaseError as error:
            if not error.orig or not self.backend.is_damage(error.orig):
                raise
            self.damage = f"It is damaged ({error.orig}). Stop the bot, and run `staytrue db restore` with a backup."
            raise StorageError(f"{self.backend.name}: {self.damage}") from None

    def _wait_out(self, error: DatabaseError) -> None:
        if not error.orig or not self.backend.is_passing(error.orig):
            raise error
        if not self.trouble:
            log.warning("The database cannot be written (%s). Everything waits until it can.", error.orig)
        self.trouble = str(error.orig)
        if self._closing.wait(RETRY_SECONDS):
            raise error
