"""The nightly backup, and retention."""

import asyncio
import time
from collections.abc import Callable
from datetime import datetime

from bot.errors import UserError
from bot.reports.days import DAY, latest_due
from bot.services import BACKUPS, REPORTS, Services
from storage.backup.editing import erase_in_backups
from storage.backup.folder import remove_abandoned
from storage.store import Store

LAST_BACKUP = "last_backup"  # a state: the date that the last nightly backup was for
KNOWN_TIME = "known_time"  # a state: the latest moment that is known to have come
RETRY_BACKUP_SECONDS = 3600
PLATFORM_SECONDS = 30  # at the start, for one to say what time it is
LONGEST_STEP_SECONDS = 2 * 3600  # between two checks
WRONG_CLOCK_SECONDS = 86_400


class Upkeep:
    def __init__(self, services: Services, clock: Callable[[], float] = time.time) -> None:
        self._services, self._db, self._clock = services, services.db, clock
        self._checked_at = self._next_try = time.monotonic()

    async def back_up_if_due(self) -> None:
        reports = self._services.settings.reports
        due = str(latest_due(self._clock(), reports.at, reports.zone))
        if time.monotonic() < self._next_try or due == await self._db.read(lambda store: store.state.get(LAST_BACKUP)):
            return
        self._next_try = time.monotonic() + RETRY_BACKUP_SECONDS
        async with self._db.locks.when_free(BACKUPS):
            await asyncio.to_thread(self._services.config.backups.add_nightly, self._db.backend)
        await self._db.write(lambda store: store.state.set(LAST_BACKUP, due))
        self._next_try = 0

    async def apply_retention(self) -> None:
        config, days = self._services.config, self._services.settings.privacy.retention_days
        for _ in range(PLATFORM_SECONDS):
            if self._platforms_time():
                break
            await asyncio.sleep(1)
        now = await self._db.write(self._prune)
        await asyncio.to_thread(remove_abandoned, config.backups.folder)
        if not days:
            return
        if self._clock() - now > WRONG_CLOCK_SECONDS and self._platforms_time():
            cause = "This machine's clock is over a day ahead of the platform's. Retention goes by the platform's."
            self._services.health.alert("the clock", UserError(cause))
        cutoff = now - days * DAY.total_seconds()
        async with self._db.locks.when_free(REPORTS):
            await self._db.write(lambda store: store.personal_data.expire(cutoff))
            await self._db.scrub()
        async with self._db.locks.when_free(BACKUPS):
            await asyncio.to_thread(config.backups.expire, cutoff)
            await asyncio.to_thread(erase_in_backups, config.backups, config.key, lambda data: data.expire(cutoff))

    def _prune(self, store: Store) -> float:
        """Returns the time. Nothing is deleted on the clock's word alone: a platform must agree, or that long go by."""
        passed, self._checked_at = time.monotonic() - self._checked_at, time.monotonic()
        counted = float(store.state.get(KNOWN_TIME) or 0) + min(passed, LONGEST_STEP_SECONDS)
        store.state.set(KNOWN_TIME, str(now := min(self._clock(), max(counted, self._platforms_time()))))
        store.personal_data.prune_inbox(now)
        store.spending.drop_before(str(datetime.fromtimestamp(now, self._services.settings.reports.zone).date()))
        return now

    def _platforms_time(self) -> float:
        return max((platform.clock.latest for platform in self._services.platforms.values()), default=0)
