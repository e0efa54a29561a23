"""The scheduled work: scoring, embedding, the nightly report, backups, retention, and what /forget has left."""

import logging
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from bot.reports.nightly import Nightly
from bot.reports.scoring import score_what_can_be
from bot.running.forgetting import finish_forgetting
from bot.running.upkeep import Upkeep
from bot.services import Services

# A cron trigger fires twice on one clock change and forgets what it missed while the bot was down. So the job asks
# this often whether a report is due, and the database remembers the last date.
REPORT_CHECK_SECONDS = 30
RETENTION_CHECK_SECONDS = 3600
FORGETTING_CHECK_SECONDS = 60
EMBEDDING_SECONDS = 5


class Jobs:
    def __init__(self, services: Services, clock: Callable[[], float] = time.time) -> None:
        self._services = services
        self._db = services.db
        self._settings = services.settings.reports
        self._nightly = Nightly(services)
        self._upkeep = Upkeep(services, clock)
        self._clock = clock

    def start(self) -> AsyncIOScheduler:
        scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        for name, job, seconds in (
            ("scoring", self.score, self._settings.score_every_minutes * 60),
            ("embedding", self._embed, EMBEDDING_SECONDS),
            ("reports", self.report_if_due, REPORT_CHECK_SECONDS),
            ("backups", self._upkeep.back_up_if_due, REPORT_CHECK_SECONDS),
            ("retention", self._upkeep.apply_retention, RETENTION_CHECK_SECONDS),
            ("filing reports", self._nightly.file, RETENTION_CHECK_SECONDS),
            ("forgetting", partial(finish_forgetting, self._services), FORGETTING_CHECK_SECONDS),
        ):
            scheduler.add_job(self._watched, "interval", (name, job), seconds=seconds, next_run_time=datetime.now(UTC))
        # It would log each job that is still at work at its next turn or at shutdown. _watched logs real failures.
        logging.getLogger("apscheduler").setLevel(logging.CRITICAL)
        scheduler.start()
        return scheduler

    async def score(self) -> None:
        await score_what_can_be(self._services)

    async def report_if_due(self) -> None:
        now = self._clock()
        while day := await self._db.write(self._nightly.next_owed, now):
            await self.score()
            await self._nightly.report(day, now)

    async def _embed(self) -> None:
        services = self._services
        if services.settings.engines[await self._db.read(services.engine_name)].recall:
            await services.search.fill_in()

    async def _watched(self, name: str, job: Callable[[], Awaitable[None]]) -> None:
        try:
            async with self._db.locks.if_free(f"job {name}") as ours:
                if ours:
                    await job()
        except Exception as error:
            self._services.health.alert(name, error)
