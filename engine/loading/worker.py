"""The one thread that runs models, so that the event loop never does and no two fight over the cores."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Steps = Generator[None, None, T]  # work that yields wherever other work may go first


def finished(steps: Steps[T]) -> T:
    while not (result := _advanced(steps)):
        pass
    return result[0]


def _advanced(steps: Steps[T]) -> list[T]:
    """Empty until the last step. A StopIteration cannot pass through a future."""
    try:
        next(steps)
    except StopIteration as stop:
        return [stop.value]
    return []


class Worker:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "engine", initializer=_without_gradients)
        self._started: float | None = None

    @property
    def busy_seconds(self) -> float:
        started = self._started
        return time.monotonic() - started if started else 0

    async def run(self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self.start(job, *args, **kwargs))

    async def run_steps(self, steps: Steps[T], give_way: Callable[[float], Awaitable[None]]) -> T:
        """`give_way` is awaited before each step, with the seconds that the last one took."""
        seconds = 0.0

        def step() -> tuple[list[T], float]:
            started = time.monotonic()
            return _advanced(steps), time.monotonic() - started

        while True:
            await give_way(seconds)
            result, seconds = await self.run(step)
            if result:
                return result[0]

    def start(self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Jobs run in the order they were given."""

        def timed() -> T:
            self._started = time.monotonic()
            try:
                return job(*args, **kwargs)
            finally:
                self._started = None

        return self._thread.submit(timed)

    def excuse(self) -> None:
        """Called by a job that may rightly take very long."""
        self._started = None


def _without_gradients() -> None:
    import torch

    torch.set_grad_enabled(False)
