"""Work that the engine does while people read and type, a short step at a time."""

import logging
from collections.abc import Callable, Collection, Iterator

from engine.loading.worker import Worker

log = logging.getLogger(__name__)


class IdleWork:
    """It goes on without the event loop, which stands still while the terminal waits for a line."""

    def __init__(self, worker: Worker, is_idle: Callable[[], bool], most: int) -> None:
        self._worker, self._is_idle, self._most = worker, is_idle, most
        self._steps: dict[int, Iterator[None]] = {}  # by conversation, oldest first; touched on the worker's thread
        self.is_going = False

    @property
    def is_left(self) -> bool:
        return bool(self._steps)

    def add(self, conversation: int, steps: Iterator[None]) -> None:
        self._worker.start(self._add, conversation, steps)

    def drop(self, conversations: Collection[int] | None) -> None:
        """On the worker's thread."""
        for conversation in list(self._steps if conversations is None else conversations):
            self._steps.pop(conversation, None)

    def _add(self, conversation: int, steps: Iterator[None]) -> None:
        self.drop([conversation])
        self._steps[conversation] = steps
        self.drop(list(self._steps)[: -self._most])
        if not self.is_going:
            self._step()

    def _step(self) -> None:
        self.is_going = bool(self._steps) and self._is_idle()
        if not self.is_going:
            return  # the next reply to end takes it up again
        conversation, steps = next(iter(self._steps.items()))
        try:
            next(steps)
        except StopIteration:
            self.drop([conversation])
        except Exception as error:  # the turn itself will do this work, and report its fault
            log.debug("Reading ahead failed: %s", type(error).__name__)
            self.drop([conversation])
        self._worker.start(self._step)
