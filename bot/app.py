"""Start-up and shutdown."""

import asyncio
import gc
import logging
import signal
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import Any

from bot.chat.lanes import pause_after
from bot.chat.reception import Reception
from bot.chat.self_harm import load_reader
from bot.chat.warming import warm
from bot.config.settings import Config
from bot.errors import UserError
from bot.ops.health import ENGINE
from bot.ops.sharing import share_work
from bot.ops.supervision import STEADY_SECONDS, supervise
from bot.ops.watchdog import Watchdog
from bot.personas.library import install_bundled
from bot.platforms.protocol import Service
from bot.reports.archive import Archive
from bot.reports.jobs import Jobs
from bot.services import Services
from engine.api import Engines
from engine.errors import EngineError, ServerError
from engine.hosting.local import LocalEngines
from engine.settings import with_fallbacks
from storage.backends.protocol import backend_for
from storage.backup.editing import encrypt_backups
from storage.database import Database
from storage.errors import StorageError
from storage.schema import needs_upgrade
from storage.store import Store

log = logging.getLogger(__name__)

SHUTDOWN_GRACE_SECONDS = 8  # Docker kills after ten
SHORT_RUNS = "short_runs"
FREE_SHORT_RUNS = 3  # after these, each start waits twice as long as the last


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
        return LocalEngines(settings.engine, settings.engines)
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


async def serve(services: Services, platforms: Mapping[str, Service]) -> None:
    """Run until a signal comes, or until every platform has failed for good."""
    from bot.ops.monitoring import monitored

    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # on Windows, Ctrl-C cancels this task instead
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with monitored(services):
        await _first_of(_get_ready(services), stopping.wait())
        if not stopping.is_set():
            await _answer_until(stopping, services, platforms)
    with suppress(TimeoutError):
        await asyncio.wait_for(services.db.write(_end_short_runs), 1)


async def _get_ready(services: Services) -> None:
    """Whatever restarts a crashing bot, it must not log in to Discord a thousand times a day: that resets its token."""
    short_runs = await services.db.write(_count_short_run)
    if short_runs >= FREE_SHORT_RUNS:
        pause = pause_after(short_runs - FREE_SHORT_RUNS + 1)
        log.warning("The last %d runs ended early, so this one waits %.0f s.", short_runs, pause)
        await asyncio.sleep(pause)
    await load_reader()
    log.info("The engine is %s.", await load_engine(services))
    log.info("Reading the default persona. On a CPU, a new one can take a minute.")
    await warm(services)
    if not await services.db.read(services.owners):
        log.info("This bot has no owner yet. To become one, send it: /claim %s", services.claim_code)
    gc.freeze()  # or every full collection walks the models' libraries, and holds up all chats meanwhile
    services.health.ready = True


async def _answer_until(stopping: asyncio.Event, services: Services, platforms: Mapping[str, Service]) -> None:
    reception = Reception(services)

    async def receive() -> None:
        await asyncio.gather(*(supervise(name, one, reception, services) for name, one in platforms.items()))
        raise UserError("No platform is left running. The cause is above; `staytrue doctor` says more.")

    async def warm_the_rest() -> None:
        await warm(services, others=True)
        await asyncio.Future()

    async def prove_steady() -> None:
        await asyncio.sleep(STEADY_SECONDS)
        await services.db.write(_end_short_runs)
        await asyncio.Future()

    async def wind_down() -> None:
        await stopping.wait()
        log.info("Stopping. What is not answered in %d seconds waits for the next start.", SHUTDOWN_GRACE_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(reception.idle(), SHUTDOWN_GRACE_SECONDS)

    scheduler = Jobs(services).start()
    try:
        await reception.read_the_waiting()
        await reception.resume()
        sharing = [share_work(services, reception, stopping)] if services.db.backend.shared else []
        await _first_of(receive(), warm_the_rest(), prove_steady(), Watchdog(services).run(), wind_down(), *sharing)
    finally:
        scheduler.shutdown(wait=False)
        await reception.stop()
        await asyncio.gather(*(platform.close() for platform in platforms.values()), return_exceptions=True)


async def _first_of(*jobs: Coroutine[Any, Any, object]) -> None:
    """Ends as the first of them does, and cancels the rest."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


def _count_short_run(store: Store) -> int:
    """A run counts as short until it has lasted or was told to stop. Returns how many came before this one."""
    before = int(store.state.get(SHORT_RUNS) or 0)
    store.state.set(SHORT_RUNS, str(before + 1))
    return before


def _end_short_runs(store: Store) -> None:
    store.state.set(SHORT_RUNS, "0")
