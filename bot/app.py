"""Start-up and shutdown."""

import asyncio
import logging
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from filelock import FileLock, Timeout

from bot.errors import UserError
from bot.lanes import pause_after
from bot.personas.library import install_bundled
from bot.platforms.protocol import Service
from bot.reception import Reception
from bot.reports.jobs import Jobs
from bot.services import Services
from bot.settings import Config
from engine.errors import EngineError
from storage.database import Database, sqlite_path

log = logging.getLogger(__name__)

SHUTDOWN_GRACE_SECONDS = 8  # Docker kills after ten
STEADY_SECONDS = 600  # a platform that ran this long starts its pauses from the beginning


@contextmanager
def open_database(config: Config) -> Iterator[Database]:
    with closing(Database(config.database_url, config.key)) as db:
        with db.transaction() as store:
            install_bundled(store)
        yield db


@contextmanager
def sole_runner(config: Config) -> Iterator[None]:
    path = sqlite_path(config.database_url)
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        held = FileLock(f"{path}.lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another `staytrue run` is using {path}. Stop it first.") from None
    with held:
        yield


async def load_engine(services: Services) -> str:
    """An engine that `/engine` chose may have broken since, and then nobody could send the command to change it."""
    name, default = await services.db.read(services.engine_name), services.settings.engine.default
    try:
        return await services.engine.load(name)
    except EngineError as error:
        if name == default or services.engine_override:
            raise
        services.health.record(f"loading {name}", error)
        services.engine_override = default
        return await services.engine.load(default)


async def serve(services: Services, platforms: Mapping[str, Service]) -> None:
    """Run until a signal comes, or until every platform has failed for good."""
    log.info("The engine is %s.", await load_engine(services))
    if not await services.db.read(services.owners):
        log.info("This bot has no owner yet. To become one, send it: /claim %s", services.claim_code)
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # on Windows, Ctrl-C cancels this task instead
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    reception = Reception(services)
    scheduler = Jobs(services).start()
    receiving = asyncio.gather(
        *(_supervise(name, platform, reception, services) for name, platform in platforms.items())
    )
    receiving.add_done_callback(lambda _: stopping.set())
    try:
        await reception.resume()
        await stopping.wait()
        if receiving.done():
            raise UserError("No platform is left running. The cause is above; `staytrue doctor` says more.")
        log.info("Stopping. What is not answered in %d seconds waits for the next start.", SHUTDOWN_GRACE_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(reception.idle(), SHUTDOWN_GRACE_SECONDS)
    finally:
        scheduler.shutdown(wait=False)
        receiving.cancel()
        await asyncio.gather(receiving, reception.stop(), return_exceptions=True)
        await asyncio.gather(*(platform.close() for platform in platforms.values()), return_exceptions=True)


async def _supervise(name: str, platform: Service, reception: Reception, services: Services) -> None:
    """Restarts back off, because Discord resets the token of a bot that logs in a thousand times a day."""
    failures = 0
    while True:
        services.health.platforms[name], started = "connecting", time.monotonic()
        try:
            await platform.run(reception)
        except UserError as error:
            services.health.platforms[name] = "stopped"
            services.health.record(name.title(), error)
            return
        except Exception as error:
            services.health.record(name.title(), error)
        failures = 1 if time.monotonic() - started > STEADY_SECONDS else failures + 1
        services.health.platforms[name] = "down, and trying again"
        await asyncio.sleep(pause_after(failures))
