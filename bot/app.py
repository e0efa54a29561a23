"""Opens what every command stands on: the database and the engine."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext

from bot.config.settings import Config
from bot.ops.health import ENGINE
from bot.personas.library import install_bundled
from bot.reports.archive import Archive
from bot.services import Services
from engine.api import Engines
from engine.errors import EngineError, ServerError
from engine.hosting.local import LocalEngines
from engine.runtimes.saved_chats import SavedChats
from engine.settings import with_fallbacks
from storage.backends.protocol import backend_for
from storage.backup.editing import encrypt_backups
from storage.database import Database
from storage.errors import StorageError
from storage.schema import needs_upgrade

log = logging.getLogger(__name__)


@contextmanager
def open_database(config: Config, *, occupied: bool = False) -> Iterator[Database]:
    """Brings the data folder up to this release. No bot may run meanwhile; `occupied` if the caller sees to that."""
    backend = backend_for(config.database_url)
    with nullcontext() if occupied or not needs_upgrade(backend) else backend.occupy(alone=True):
        db = Database(backend, config.key, config.backups)
    with closing(db):
        with db.transaction() as store:
            install_bundled(store)
        _protect_copies(config)
        yield db


def _protect_copies(config: Config) -> None:
    """The chat text that lies beside the database. What cannot be changed now is tried again at the next start."""
    try:
        Archive(config.reports_folder).upgrade(config.settings.reports.zone)
    except OSError as error:
        log.warning("Reports from an earlier release still quote chats, since they cannot be changed: %s", error)
    try:
        encrypt_backups(config.backups, config.key)
    except (OSError, StorageError) as error:
        log.warning("Not every backup is known to be encrypted. %s", error)


def engines_for(config: Config, patience: float | None = None) -> Engines:
    settings = config.settings
    if not settings.engine.url:
        budget = settings.engine.saved_megabytes * 2**20
        saved = SavedChats(config.home / "caches", config.key, budget) if config.key else None
        return LocalEngines(settings.engine, settings.engines, saved=saved)
    from engine.hosting.remote import RemoteEngines

    return RemoteEngines(settings.engine.url, patience, settings.engine.password)


async def load_engine(services: Services) -> str:
    """An engine that `/engine` chose may have broken since, and then nobody could send the command to change it."""
    name, default = await services.db.read(services.engine_name), services.settings.engine.default
    try:
        return await _load_with_fallbacks(services, name)
    except EngineError as error:
        if name == default or services.engine_override:
            raise
        services.health.alert(f"loading {name}", error)
        services.engine_override = default
        return await _load_with_fallbacks(services, default)


async def _load_with_fallbacks(services: Services, name: str) -> str:
    """The bot starts if any of them works, or if a server may yet come up."""
    loaded, errors = [], []
    for one in with_fallbacks(services.settings.engines, name):
        try:
            loaded.append(await services.engines.load(one))
        except EngineError as error:
            errors.append(error)
    if not (loaded or any(isinstance(error, ServerError) and error.passing for error in errors)):
        raise errors[0]
    for failure in errors:
        services.health.down(ENGINE, services.health.record("loading an engine", failure))
    return ", and falls back on ".join(loaded) or f"not ready. {errors[0]}"
