"""One task for each chat that has work, so that a chat stays in order and never waits for another."""

import asyncio
from collections.abc import Awaitable, Callable

from bot.ops.health import Health
from bot.ops.tasks import cancelled

FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 300.0


def pause_after(failures: int) -> float:
    return min(FIRST_PAUSE_SECONDS * 2.0 ** min(failures - 1, 20), LONGEST_PAUSE_SECONDS)


class Lanes:
    """`step` does one piece of a chat's work, and returns False when none is left. `part` is down while one fails."""

    def __init__(self, step: Callable[[str], Awaitable[bool]], health: Health, part: str) -> None:
        self._step, self._health, self._part = step, health, part
        self._failures: dict[str, int] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._woken: set[str] = set()

    def wake(self, chat: str) -> None:
        self._woken.add(chat)
        if chat not in self._tasks:
            self._tasks[chat] = asyncio.create_task(self._drain(chat))

    def start(self, chat: str) -> None:
        """Unlike waking, this costs a lane that is at work no further step."""
        if chat not in self._tasks:
            self.wake(chat)

    async def idle(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks.values())

    async def stop(self) -> None:
        """Unfinished work is still in the database, and is taken up at the next start."""
        await cancelled(self._tasks.values())

    async def _drain(self, chat: str) -> None:
        try:
            while chat in self._woken:
                self._woken.discard(chat)
                try:
                    if await self._step(chat):
                        self._woken.add(chat)
                    if self._failures.pop(chat, 0) and not self._failures:
                        self._health.up(self._part)
                except Exception as error:
                    failures = self._failures[chat] = self._failures.get(chat, 0) + 1
                    self._health.down(self._part, self._health.record(f"the {self._part}", error))
                    self._woken.add(chat)
                    await asyncio.sleep(pause_after(failures))
        finally:
            del self._tasks[chat]
