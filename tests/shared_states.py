"""Lets the engines of many tests share one reader.

A bot has one thread for its models. Here each engine brings its own, and goes on reading ahead after its test ends.
"""

import threading

from engine.loading.worker import _advanced
from engine.reader.states import States


class SharedStates(States):
    _lock = threading.RLock()

    def unread(self, tokens):
        with self._lock:
            return super().unread(tokens)

    def reading(self, *args):
        return self._in_turn(super().reading(*args))

    def reading_a_persona(self, *args):
        return self._in_turn(super().reading_a_persona(*args))

    def of(self, *args):
        with self._lock:
            return super().of(*args)

    def keep_only(self, pages):
        with self._lock:
            super().keep_only(pages)

    def _in_turn(self, steps):
        while True:
            with self._lock:
                if _advanced(steps):
                    return
            yield
