"""Which revision of the schema a database has, and bringing it to another."""

import sqlite3
from functools import cache

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.exc import DatabaseError

from storage.backends.protocol import Backend
from storage.errors import StorageError


@cache
def known_revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()]


def revision_of(backend: Backend) -> str | None:
    """None if Staytrue has never used it."""
    with backend.pool.execution_options(reading=True).connect() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
    if revision and revision not in known_revisions():
        raise StorageError(f"{backend.name} was written by a newer Staytrue. Upgrade Staytrue to open it.")
    return revision


def needs_upgrade(backend: Backend) -> bool:
    """False too of one that cannot be read, which opening it will explain."""
    try:
        return revision_of(backend) not in (None, known_revisions()[0])
    except (DatabaseError, sqlite3.DatabaseError):
        return False


def migrate(backend: Backend, revision: str = "head") -> None:
    config = _config()
    with backend.altering() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, revision)


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "migrations:.")
    return config
