import time
from collections import deque
from collections.abc import Callable

from cachetools import TTLCache

WINDOW_SECONDS = 60
TRACKED_KEYS = 100_000


class RateLimit:
    """At most `per_minute` events for each key, in any sixty seconds."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_minute = per_minute
        self._clock = clock
        self._events: TTLCache[str, deque[float]] = TTLCache(TRACKED_KEYS, WINDOW_SECONDS, clock)

    def allow(self, key: str, age: float = 0) -> bool:
        """`age` is how long ago it happened. A backlog arrives at once, but was not sent at once."""
        if is_allowed := not self.seconds_to_wait(key, age):
            self.count(key, age)
        return is_allowed

    def seconds_to_wait(self, key: str, age: float = 0) -> float:
        events = self._events.get(key, deque[float]())
        return max(0.0, events[0] + WINDOW_SECONDS - self._clock() + age) if len(events) == self._per_minute else 0

    def count(self, key: str, age: float = 0) -> None:
        """For what has happened already, whether or not there was room for it."""
        events = self._events.get(key, deque(maxlen=self._per_minute))
        events.append(self._clock() - age)
        self._events[key] = events
