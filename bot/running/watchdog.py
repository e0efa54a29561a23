"""Tells the owners, once, of each alert and of a part that stays down, and notices an engine that has hung."""

import asyncio
import logging
import time
from contextlib import suppress

from bot.messages import Outgoing, Place
from bot.ops.health import DATABASE, ENGINE, Alert, Health, Outage
from bot.ops.in_flight import HANG_ATTEMPTS
from bot.ops.logs import redact
from bot.platforms.protocol import TryLaterError, UndeliverableError
from bot.services import Services

log = logging.getLogger(__name__)

CHECK_SECONDS = 5.0
LASTING_SECONDS = 120.0
LASTING_FAILURES = 3  # one failed reply on a quiet bot is no outage
HUNG_SECONDS = 240.0  # for one step of a model; below a turn's own limit, so that the turn is taken up again
SEND_SECONDS = 20


class EngineHungError(Exception):
    """A thread cannot be stopped, so only a new process mends this."""


def lasting_outages(health: Health) -> dict[str, Outage]:
    return {
        part: outage
        for part, outage in health.outages.items()
        if outage.permanent
        or (time.time() - outage.since >= LASTING_SECONDS and (part != ENGINE or outage.failures >= LASTING_FAILURES))
    }


class Watchdog:
    """It sends past the outbox, because the database may be what is down."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._owners = services.settings.owners
        self._told: dict[str, Alert] = {}  # for each outage

    async def run(self) -> None:
        while True:
            if self._services.engines.stalled_seconds() > HUNG_SECONDS:
                await self._count_hang()
                await self._tell("The engine has hung, so the bot is restarting.", Alert())
                raise EngineHungError
            await self.check()
            await asyncio.sleep(CHECK_SECONDS)

    async def check(self) -> None:
        services, health = self._services, self._services.health
        if cause := services.db.damage or services.db.trouble:
            health.down(DATABASE, cause, permanent=bool(services.db.damage))
        else:
            health.up(DATABASE)
        try:
            self._owners = await services.db.read(services.owners)
        except Exception as error:
            log.warning("The owners cannot be read from the database: %s", type(error).__name__)
        self._told = {part: told for part, told in self._told.items() if part in health.outages}
        for part, outage in lasting_outages(health).items():
            name = part.title() if part in services.platforms else f"The {part}"
            await self._tell(f"{name} is down: {outage.cause}", self._told.setdefault(part, Alert()))
        for (work, cause), alert in list(health.alerts.items()):
            await self._tell(f"A failure in {work}: {cause}", alert)

    async def _count_hang(self) -> None:
        items = self._services.in_flight.items
        with suppress(TimeoutError):  # the restart matters more
            async with asyncio.timeout(SEND_SECONDS):
                await self._services.db.write(lambda store: store.inbox.add_attempts(items, HANG_ATTEMPTS - 1))

    async def _tell(self, text: str, alert: Alert) -> None:
        text = redact(text, self._services.config.secrets)[:1000]
        for number, owner in enumerate(sorted(self._owners)):
            place = Place(owner, private=True)
            if owner in alert.told or not (platform := self._services.platforms.get(place.platform)):
                continue
            try:
                async with asyncio.timeout(SEND_SECONDS):
                    escaped = platform.escape(text, spoken=False)
                    await platform.send(Outgoing(place, escaped, key=f"{alert.key}{number}"))
            except (TryLaterError, TimeoutError):
                continue
            except UndeliverableError as error:
                log.warning("The owner %s cannot be told: %s", owner, error)
            alert.told.add(owner)
