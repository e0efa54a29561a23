"""What takes too long for one request."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from cachetools import TTLCache

from bot.errors import UserError
from bot.ops.health import Health
from bot.ops.tasks import cancelled
from engine.errors import EngineError
from storage.errors import StorageError

T = TypeVar("T")

MOST_JOBS = 200
SHOWN_SECONDS = 3600  # for a job that has ended
PAGE_WAITS_SECONDS, FRESH_SECONDS = 0.15, 10


@dataclass
class Job:
    title: str
    page: str  # the path of the page that shows it
    news: str = "Waiting its turn."
    link: str = ""  # to what came of it
    has_failed: bool = False
    ended_at: float = 0

    async def tell(self, news: str) -> None:
        self.news = news


class Jobs:
    """A page's jobs run one at a time, in order, and go on when the browser has left."""

    def __init__(self, health: Health) -> None:
        self._health, self._numbers = health, itertools.count(1)
        self._jobs: dict[int, Job] = {}
        self._turns: dict[str, asyncio.Lock] = {}
        self.ended = 0  # how many have
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, title: str, page: str, work: Callable[[Job], Awaitable[str]]) -> None:
        """`work` returns its last news."""
        if len(self.unfinished()) >= MOST_JOBS:
            raise UserError(f"{MOST_JOBS} jobs are waiting already. Try again when some are done.")
        self._jobs[next(self._numbers)] = job = Job(title, page)
        self.aside(self._run(job, work))

    def unfinished(self) -> list[str]:
        return [job.title for job in self._jobs.values() if not job.ended_at]

    def on(self, page: str) -> dict[int, Job]:
        """As they stand now."""
        since = time.time() - SHOWN_SECONDS
        self._jobs = {number: job for number, job in self._jobs.items() if not 0 < job.ended_at < since}
        return {number: replace(job) for number, job in self._jobs.items() if job.page == page}

    def dismiss(self, number: int) -> None:
        if number in self._jobs and self._jobs[number].ended_at:
            del self._jobs[number]

    def aside(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def stop(self) -> None:
        await cancelled(self._tasks)

    async def _run(self, job: Job, work: Callable[[Job], Awaitable[str]]) -> None:
        async with self._turns.setdefault(job.page, asyncio.Lock()):
            job.news = "At work."
            try:
                job.news = await work(job)
            except (UserError, EngineError, StorageError) as error:
                job.news, job.has_failed = str(error), True
            except Exception as error:
                job.news, job.has_failed = f"That went wrong: {self._health.record('the dashboard', error)}.", True
            job.ended_at, self.ended = time.time(), self.ended + 1


class SlowReads:
    """A page does not wait for a read of a great many rows. It opens without it, and asks again."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._running: dict[Hashable, asyncio.Task[Any]] = {}
        self._unclaimed: TTLCache[Hashable, asyncio.Task[Any]] = TTLCache(16, FRESH_SECONDS)

    async def get(self, key: Hashable, read: Callable[[], Coroutine[Any, Any, T]], is_asking_again: bool) -> T | None:
        """A page is never given a read that began before it was opened."""
        key = key, self._jobs.ended  # what was read before a job ended lacks its work
        if not is_asking_again:
            self._unclaimed.pop(key, None)
            if outdated := self._running.pop(key, None):
                outdated.cancel()

        def keep(done: asyncio.Task[T]) -> None:
            if self._running.get(key) is done:
                self._unclaimed[key] = self._running.pop(key)

        if key not in self._unclaimed and key not in self._running:
            self._running[key] = self._jobs.aside(read())
            self._running[key].add_done_callback(keep)
        if key in self._running:
            await asyncio.wait([self._running[key]], timeout=PAGE_WAITS_SECONDS)
        task: asyncio.Task[T] | None = self._unclaimed.pop(key, None)
        return task.result() if task else None

    def drop(self) -> None:
        """After a change."""
        self._running.clear()
        self._unclaimed.clear()
