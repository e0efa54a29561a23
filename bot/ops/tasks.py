"""Ending tasks cleanly."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any


async def cancelled(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancels them, and waits until they are gone."""
    for task in (tasks := list(tasks)):
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def first_of(*jobs: Coroutine[Any, Any, object]) -> None:
    """Ends as the first of them does, and cancels the rest."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancelled(tasks)
    for task in done:
        task.result()
