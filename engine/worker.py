"""The one thread that runs models, so that the event loop never does and no two fight over the cores."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Worker:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "engine", initializer=_without_gradients)

    async def run(self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Jobs run in the order they were given."""
        return await asyncio.wrap_future(self._thread.submit(job, *args, **kwargs))


def _without_gradients() -> None:
    import torch

    torch.set_grad_enabled(False)
