"""Keeps a chat's states on disk in step with those in memory."""

from collections.abc import Sequence

import torch
from safetensors.torch import load, save

from engine.runtimes.prefix_cache import PrefixCache
from engine.runtimes.saved_chats import BLOCK_TOKENS, Block, SavedChats


class Resuming:
    def __init__(self, saved: SavedChats, model: str, cache: PrefixCache) -> None:
        """`model` names the very weights."""
        self._saved, self._model, self._cache = saved, model, cache

    def follow(self, conversation: int, tokens: Sequence[int]) -> None:
        """Each side gets the blocks of `tokens` that only the other has."""
        self._exchange(tokens, self._saved.blocks(self._model, conversation, tokens))

    def settle(self, conversation: int, tokens: Sequence[int]) -> None:
        """The chat will go on from `tokens`, so what it had beside them is deleted."""
        self._saved.keep_only(conversation, blocks := self._saved.blocks(self._model, conversation, tokens))
        self._exchange(tokens, blocks)

    def _exchange(self, tokens: Sequence[int], blocks: list[Block]) -> None:
        known = self._cache.known(tokens)
        unsaved = [block for block in blocks[: known // BLOCK_TOKENS] if not block.file.exists()]
        for block in unsaved:
            states = _last_tokens(self._cache.find(tokens[: block.end]), BLOCK_TOKENS)
            if not self._saved.write(block, save({"states": states})):
                break
        if unsaved:
            self._saved.trim()
        for block in blocks[known // BLOCK_TOKENS :]:
            if self._cache.known(tokens) < block.end - BLOCK_TOKENS or not (stored := block.read()):
                break  # the first is so when the chat is more than the cache can hold
            self._cache.store(tokens[: block.end], load(stored)["states"])


def _last_tokens(pieces: list[torch.Tensor], count: int) -> torch.Tensor:
    wanted = []
    while count > 0:
        wanted.append(pieces.pop()[..., -count:, :])
        count -= wanted[-1].shape[-2]
    return torch.cat(wanted[::-1], dim=-2)
