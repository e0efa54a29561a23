"""A model that is loaded at its first use, and let go when it has been idle."""

import asyncio
import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

Model = TypeVar("Model")
T = TypeVar("T")

IDLE_SECONDS = 600


class Resting(Generic[Model]):
    """It has a thread of its own, so that no reply waits for it. Jobs take their turns there."""

    def __init__(self, load: Callable[[], Model]) -> None:
        self._load, self._thread = load, ThreadPoolExecutor(1, "senses")
        self._model: Model | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_loaded(self) -> bool:
        return self._model is not None

    async def run(self, job: Callable[[Model], T]) -> T:
        def with_the_model() -> T:
            self._model = self._model or self._load()
            return job(self._model)

        try:
            return await asyncio.wrap_future(self._thread.submit(with_the_model))
        finally:
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._thread.submit, self._unload)

    def _unload(self) -> None:
        from engine.loading.devices import release_memory

        self._model = None
        gc.collect()
        release_memory()
