"""Keeps the platforms connected."""

import asyncio
import time

from bot.chat.reception import Reception
from bot.errors import UserError
from bot.ops.lanes import pause_after
from bot.ops.tasks import cancelled, first_of
from bot.platforms import service_for
from bot.platforms.protocol import Desk, Service
from bot.services import Services

STEADY_SECONDS = 600  # what ran this long starts its pauses from the beginning
STANDBY_SECONDS = 1.0


class Connections:
    """One for each token. A token that is added or changed is taken up at once."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._platforms: dict[str, tuple[str, Service]] = {}  # each with its token
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def open(self) -> None:
        """Makes them ready to send. None of them listens yet."""
        for name, token in self._services.config.tokens.items():
            if name not in self._platforms or self._platforms[name][0] != token:
                await self._close(name)
                self._platforms[name] = token, service_for(name, token, self._services.settings)
                self._services.platforms[name] = self._platforms[name][1]

    async def listen(self, reception: Reception, *, attended: bool) -> None:
        """Unless someone is there to mend that, it fails once every platform has failed for good."""
        wanted = self._services.signals.reconnect
        while True:
            wanted.clear()
            await self.open()
            await reception.resume()
            for name, (_, platform) in self._platforms.items():
                if name not in self._tasks or self._tasks[name].done():
                    self._tasks[name] = asyncio.create_task(supervise(name, platform, reception, self._services))
            await first_of(wanted.wait(), *([] if attended else [self._fail_with_the_last()]))

    async def stop_listening(self) -> None:
        await cancelled(self._tasks.values())

    async def close(self) -> None:
        for name in list(self._platforms):
            await self._close(name)

    async def _fail_with_the_last(self) -> None:
        await asyncio.gather(*map(asyncio.shield, self._tasks.values()))
        raise UserError("No platform is left running. The cause is above; `staytrue doctor` says more.")

    async def _close(self, name: str) -> None:
        await cancelled(filter(None, [self._tasks.pop(name, None)]))
        if name in self._platforms:
            await asyncio.gather(self._platforms.pop(name)[1].close(), return_exceptions=True)


async def supervise(name: str, platform: Service, desk: Desk, services: Services) -> None:
    """Takes a free seat on the platform, or stands by for one. Returns once only the owner can mend it."""
    while True:
        for seat, lock in enumerate(platform.seats):
            async with services.db.locks.if_free(lock) as ours:
                if ours:
                    return await _stay_connected(name, platform, seat, desk, services)
        services.health.platforms[name] = "standing by for another bot process"
        await asyncio.sleep(STANDBY_SECONDS)


async def _stay_connected(name: str, platform: Service, seat: int, desk: Desk, services: Services) -> None:
    """Restarts back off, because Discord resets the token of a bot that logs in a thousand times a day."""
    health, failures = services.health, 0
    while True:
        health.platforms[name], started = "connecting", time.monotonic()
        try:
            await platform.run(desk, seat)
        except UserError as error:
            health.platforms[name] = "stopped"
            health.down(name, health.record(name.title(), error))
            return
        except Exception as error:
            health.down(name, health.record(name.title(), error))
        failures = 1 if time.monotonic() - started > STEADY_SECONDS else failures + 1
        health.platforms[name] = "down, and trying again"
        await asyncio.sleep(pause_after(failures))
