"""Calls the index's process, which is started when it is first needed, and again if it has died."""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.errors import EngineError
from engine.index.entries import Entry, Hit, Query

_ROOT = Path(__file__).parents[2]


class Index:
    """Its calls block, and may come from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def last_id(self, conversation: int) -> int:
        return int(self._call("last_id", conversation))

    def add(self, conversation: int, after: int, entries: Sequence[Entry], budget_bytes: int) -> None:
        self._call("add", conversation, after, entries, budget_bytes)

    def search(self, conversation: int, query: Query) -> list[Hit]:
        return list(self._call("search", conversation, query))

    def drop(self, conversations: Sequence[int] | None) -> None:
        with suppress(EngineError):  # then it has lost everything
            if self._process:
                self._call("drop", conversations)

    def nearest(self, name: str, keys: NDArray[np.float32], query: NDArray[np.float32], count: int) -> list[int]:
        """The rows of `keys` with the largest dot products. Keys of one name are sent only once."""
        known = self._call("nearest", name, query, count, None)
        return list(self._call("nearest", name, query, count, keys) if known is None else known)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            atexit.unregister(self.close)
            process.kill()
            with suppress(OSError), process:
                pass

    def _call(self, name: str, *arguments: Any) -> Any:
        with self._lock:
            if not self._process or self._process.poll() is not None:
                self._start()
            assert self._process and self._process.stdin and self._process.stdout  # noqa: PT018
            try:
                pickle.dump((name, arguments), self._process.stdin)
                self._process.stdin.flush()
                return pickle.load(self._process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                self.close()
                raise EngineError("The search index stopped. It is built again when it is next needed.") from error

    def _start(self) -> None:
        self.close()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "engine.index.server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=_ROOT,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        atexit.register(self.close)
