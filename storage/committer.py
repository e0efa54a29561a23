"""The one thread that writes. Chats' jobs that wait together share a commit, which costs more than any of them."""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from storage.store import Store

JOBS_PER_COMMIT = 32


@dataclass(frozen=True)
class Job:
    run: Callable[[Store], Any]
    scopes: Collection[str]  # with none, it gets a transaction to itself
    result: Future[Any] = field(default_factory=Future)


class Committer:
    """`commit` runs jobs as one transaction, and returns what each of them did."""

    def __init__(self, commit: Callable[[Sequence[Job]], list[Any]]) -> None:
        self._commit = commit
        self._waiting: deque[Job] = deque()
        self._thread = ThreadPoolExecutor(1, "database")

    def submit(self, job: Job) -> Future[Any]:
        self._waiting.append(job)
        self._thread.submit(self._run_next)
        return job.result

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        for job in self._waiting:
            job.result.cancel()

    def _run_next(self) -> None:
        jobs = [self._waiting.popleft()] if self._waiting else []
        while 0 < len(jobs) < JOBS_PER_COMMIT and jobs[0].scopes and self._waiting and self._waiting[0].scopes:
            jobs.append(self._waiting.popleft())
        if wanted := [job for job in jobs if job.result.set_running_or_notify_cancel()]:
            self._run(wanted)

    def _run(self, jobs: Sequence[Job]) -> None:
        try:
            results = self._commit(jobs)
        except BaseException as error:
            if len(jobs) == 1:
                jobs[0].result.set_exception(error)
                return
        else:
            for job, result in zip(jobs, results, strict=True):
                job.result.set_result(result)
            return
        for job in jobs:  # only the one at fault is to fail
            self._run([job])
