"""The turns that the engine has at this moment, so that one can be stopped before it sends anything more."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass

HANG_ATTEMPTS = 5  # what a hang counts as, for each of them


class StoppedError(Exception):
    """The turn's history or its messages are no longer what it was given."""


@dataclass(eq=False)
class _Turn:
    conversation: int
    items: Collection[int]
    deadline: asyncio.Timeout
    is_stopped: bool = False


class InFlight:
    def __init__(self) -> None:
        self._turns: set[_Turn] = set()

    @property
    def items(self) -> list[int]:
        """The inbox's ids of their messages."""
        return [item for turn in self._turns for item in turn.items]

    @asynccontextmanager
    async def turn(self, conversation: int, items: Collection[int], seconds: float) -> AsyncIterator[None]:
        """Raises TimeoutError after `seconds`, or StoppedError."""
        turn = _Turn(conversation, items, asyncio.timeout(seconds))
        self._turns.add(turn)
        try:
            async with turn.deadline:
                yield
        except TimeoutError:
            if turn.is_stopped:
                raise StoppedError from None
            raise
        finally:
            self._turns.discard(turn)

    def stop_in(self, conversations: Collection[int] | None) -> None:
        """None means all."""
        self._stop([turn for turn in self._turns if conversations is None or turn.conversation in conversations])

    def stop_answering(self, items: Collection[int]) -> None:
        self._stop([turn for turn in self._turns if not set(items).isdisjoint(turn.items)])

    def _stop(self, turns: list[_Turn]) -> None:
        for turn in turns:
            turn.is_stopped = True
            if not turn.deadline.expired():
                turn.deadline.reschedule(0)
