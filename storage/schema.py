"""Brings a database up to this release's schema."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Engine

from storage.errors import StorageError


def migrate(engine: Engine) -> None:
    config = Config()
    config.set_main_option("script_location", "migrations:.")
    scripts = ScriptDirectory.from_config(config)
    with engine.execution_options(reading=True).connect() as connection:
        current = MigrationContext.configure(connection).get_current_revision()
    if current == scripts.get_current_head():
        return
    if current and current not in {script.revision for script in scripts.walk_revisions()}:
        raise StorageError(f"{engine.url.database} was written by a newer Staytrue. Upgrade Staytrue to open it.")
    with engine.connect() as connection:
        # SQLite alters a table by rebuilding it, and with foreign keys on that deletes its children.
        connection.connection.cursor().execute("PRAGMA foreign_keys=OFF")
        with connection.begin():
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
        connection.invalidate()  # so that the pool never lends it out like this
