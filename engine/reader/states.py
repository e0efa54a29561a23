"""The lower layers' states for each token of a page. What pages have in common is computed once."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from engine.runtimes.lower_layers import LowerLayers
from engine.runtimes.prefix_cache import PrefixCache

TOKENS_AT_ONCE = 128
LEAST_CACHE_BYTES = 2**27  # a whole window of the default model's


class States:
    def __init__(self, layers: LowerLayers, cache_bytes: int = 0) -> None:
        self._layers, self._cache = layers, PrefixCache(max(cache_bytes, LEAST_CACHE_BYTES))

    def unread(self, tokens: Sequence[int]) -> int:
        return len(tokens) - self._cache.known(tokens)

    def reading(self, tokens: Sequence[int], at_once: int = TOKENS_AT_ONCE) -> Iterator[None]:
        """Yields after each stretch. It gives up if other work pushes what it has read out of the cache."""
        known = -1
        while known < (known := self._cache.known(tokens)) < len(tokens):
            stretch = tokens[: known + at_once]
            self._cache.store(stretch, self._layers.run(self._cache.find(stretch), stretch[known:]))
            yield

    def reading_a_persona(self, tokens: Sequence[int], at_once: int) -> Iterator[None]:
        """These tokens hold no chat, so their states may be kept on disk."""
        saved = self._layers.saved
        if saved and self.unread(tokens) and (states := saved.load(tokens)) is not None:
            self._cache.store(tokens, states)
        if self.unread(tokens):
            yield from self.reading(tokens, at_once)
            if saved and not self.unread(tokens):
                saved.save(tokens, torch.cat(self._cache.find(tokens)))

    def of(self, tokens: Sequence[int], start: int = 0) -> Tensor:
        """[tokens from `start` on, depths, width]"""
        for _ in self.reading(tokens):
            pass
        wanted = []
        for piece in self._cache.find(tokens):
            wanted.append(piece[max(start, 0) :])
            start -= len(piece)
        return torch.cat([self._layers.streams(piece) for piece in wanted if len(piece)])

    def keep_only(self, pages: Iterable[Sequence[int]]) -> None:
        self._cache.keep_only(pages)
