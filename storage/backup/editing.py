"""Does to each backup what was done to the database, so that no restore brings back what is gone.

A backup keeps its revision, since an earlier release may have to open it, and its date, which retention goes by.
"""

import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import inspect
from sqlalchemy.exc import DatabaseError

from storage.backends.sqlite import Sqlite
from storage.backup.folder import Backups
from storage.encryption import unlock
from storage.errors import StorageError
from storage.repositories.personal_data import PersonalData
from storage.tables import Base


def encrypt_backups(backups: Backups, key: str | None) -> None:
    if key:
        _edit_each(backups, lambda backup: unlock(backup, key))


def erase_in_backups(backups: Backups, key: str | None, erase: Callable[[PersonalData], None]) -> None:
    def edit(backup: Sqlite) -> None:
        with suppress(StorageError):  # under another key, its rows still go by their ids and dates
            unlock(backup, key)
        with backup.pool.begin() as connection:
            erase(PersonalData(connection, Base.metadata.tables.keys() - inspect(connection).get_table_names()))

    _edit_each(backups, edit)


def _edit_each(backups: Backups, edit: Callable[[Sqlite], None]) -> None:
    """Raises StorageError if any could not be changed, once the rest have been."""
    faults = []
    for file in backups.files():
        backup, made = Sqlite(file), file.stat()
        try:
            edit(backup)
            if not backup.scrub():
                raise StorageError("another program is reading it")
        except (StorageError, DatabaseError, sqlite3.DatabaseError) as error:
            faults.append(f"{file} ({str(getattr(error, 'orig', error)).rstrip('.')})")
        finally:
            backup.pool.dispose()
            with suppress(OSError):
                os.utime(file, ns=(made.st_atime_ns, made.st_mtime_ns))
    if faults:
        raise StorageError(f"A backup cannot be changed: {', '.join(faults)}. Delete it, or move it out of the folder.")
