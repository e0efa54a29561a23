"""The index's process. It answers calls on its standard input, and ends when that closes."""

import pickle
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

import faiss
import numpy as np
from numpy.typing import NDArray

from engine.index.conversation import ConversationIndex
from engine.index.entries import Entry, Hit, Query
from engine.index.packing import unpacked


class Indexes:
    def __init__(self) -> None:
        self._conversations: dict[int, ConversationIndex] = {}  # the one that was used longest ago is first
        self._keys: dict[str, faiss.Index] = {}

    def last_id(self, conversation: int) -> int:
        return one.last_id if (one := self._conversations.get(conversation)) else 0

    def add(self, conversation: int, after: int, entries: Sequence[Entry], budget_bytes: int) -> None:
        """Nothing is added unless the index ends at `after`. One conversation is kept, however large."""
        if after != self.last_id(conversation):
            return
        index = self._conversations.pop(conversation, None) or ConversationIndex(unpacked([entries[0].vector]).shape[1])
        index.add(entries)
        size = index.size + sum(one.size for one in self._conversations.values())
        while size > budget_bytes and self._conversations:
            size -= self._conversations.pop(next(iter(self._conversations))).size
        self._conversations[conversation] = index

    def search(self, conversation: int, query: Query) -> list[Hit]:
        if not (index := self._conversations.pop(conversation, None)):
            return []
        self._conversations[conversation] = index
        return index.search(query)

    def drop(self, conversations: Sequence[int] | None) -> None:
        for conversation in list(self._conversations) if conversations is None else conversations:
            self._conversations.pop(conversation, None)

    def nearest(
        self, name: str, query: NDArray[np.float32], count: int, keys: NDArray[np.float32] | None
    ) -> list[int] | None:
        """Among the keys of that name. None if they have not been given yet."""
        if keys is not None:
            self._keys[name] = faiss.IndexFlatIP(keys.shape[1])
            self._keys[name].add(keys)
        if name not in self._keys:
            return None
        return [row for row in self._keys[name].search(query[None], count)[1][0].tolist() if row >= 0]


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the bot
    faiss.omp_set_num_threads(1)
    indexes = Indexes()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the bot has gone
        while True:
            name, arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(getattr(indexes, name)(*arguments), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
