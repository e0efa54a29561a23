"""Runs a causal model on torch, if its layers keep only keys and values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from engine.runtimes.reply_tree import ReplyTree


@dataclass(eq=False)
class _Row:
    length: int
    states: Tensor | None  # None while they are in the batch


class AttentionRuntime:
    """All rows step as one left-padded batch, which is put together anew when a row joins or leaves.

    Tokens are ids, or a tensor of input embeddings.
    """

    def __init__(self, model: Any, token_bytes: int = 0) -> None:
        self._model, self.token_bytes = model, token_bytes
        self._shapes: list[tuple[int, int]] = []  # heads and head width
        self._rows: list[_Row] = []
        self._batch: Any = None

    def prefill(self, past: list[Tensor], tokens: Sequence[int] | Tensor) -> tuple[_Row, Tensor, Tensor]:
        cache = self._joined(past)
        logits = self._model(**self._inputs(tokens, 0), cache=cache, use_cache=True, logits_to_keep=1).logits[0, -1]
        states = self.states_of(cache, row=0, length=cache.get_seq_length())
        return _Row(states.shape[-2], states), logits, states

    def step(self, rows: Sequence[_Row], tokens: Sequence[int] | Tensor) -> Tensor:
        if list(rows) != self._rows:
            self._collate(list(rows))
        padding = step_inputs([row.length for row in rows], self._batch.get_seq_length(), self._model.device)
        logits: Tensor = self._model(**self._inputs(tokens, 1), **padding, cache=self._batch, use_cache=True).logits[
            :, -1
        ]
        for row in rows:
            row.length += 1
        return logits

    def states(self, row: _Row) -> Tensor:
        return row.states if row.states is not None else self.states_of(self._batch, self._rows.index(row), row.length)

    def release(self, row: _Row) -> None:
        row.length = 0
        if not any(other.length for other in self._rows):
            self._rows, self._batch = [], None

    def read(self, past: list[Tensor], prompt: Sequence[int], tree: ReplyTree) -> tuple[Tensor, Tensor]:
        """The logits at the tree's nodes, and the prompt's states. `past` holds those of its beginning."""
        cache = self._joined(past)
        ids, positions, visible = tree.behind(prompt, self._model.device)
        new = slice(cache.get_seq_length(), None)
        logits = self._model(
            input_ids=ids[:, new],
            position_ids=positions[:, new],
            attention_mask=visible[:, :, new],
            logits_to_keep=len(tree),
            cache=cache,
            use_cache=True,
        ).logits[0]
        return logits, self.states_of(cache, row=0, length=ids.shape[1])[..., : len(prompt), :]

    @cached_property
    def reads_trees(self) -> bool:
        """A tree's mask would replace a sliding window's."""
        return not any(layer.is_sliding for layer in DynamicCache(config=self._model.config).layers)

    def _inputs(self, tokens: Sequence[int] | Tensor, new_axis: int) -> dict[str, Tensor]:
        if isinstance(tokens, Tensor):
            return {"inputs_embeds": tokens.unsqueeze(new_axis)}
        return {"input_ids": torch.tensor(tokens, device=self._model.device).unsqueeze(new_axis)}

    def states_of(self, cache: Any, row: int, length: int) -> Tensor:
        """[tokens, width], with every layer's keys and values side by side, since layers may differ in shape."""
        parts = _parts_in(cache, row, length)
        self._shapes = [(part.shape[0], part.shape[2]) for part in parts]
        return torch.cat([part.transpose(0, 1).flatten(1) for part in parts], dim=1)

    def _parts_of(self, states: Tensor) -> list[Tensor]:
        """Views of each layer's keys, then its values, [heads, tokens, head width]."""
        pieces = states.split([heads * width for heads, width in self._shapes], dim=1)
        return [one.unflatten(1, shape).transpose(0, 1) for one, shape in zip(pieces, self._shapes, strict=True)]

    def _joined(self, past: list[Tensor]) -> Any:
        cache, parts = (
            DynamicCache(),
            [torch.cat(one, dim=1)[None] for one in zip(*map(self._parts_of, past), strict=True)],
        )
        for index in range(len(parts) // 2):
            cache.update(parts.pop(0), parts.pop(0), index)
        return cache

    def _collate(self, rows: list[_Row]) -> None:
        """A layer at a time, and the old one is let go, so that the batch is never held twice."""
        parts = [
            _parts_in(self._batch, self._rows.index(row), row.length)
            if row.states is None
            else self._parts_of(row.states)
            for row in rows
        ]
        self._rows, self._batch = rows, DynamicCache()
        for row in rows:
            row.states = None
        for index in range(len(self._shapes) // 2):
            self._batch.update(*(left_padded([own.pop(0) for own in parts]) for _ in range(2)), index)


def left_padded(parts: Sequence[Tensor]) -> Tensor:
    """[rows, heads, tokens, head width]"""
    width = max(part.shape[1] for part in parts)
    batch = parts[0].new_zeros(len(parts), parts[0].shape[0], width, parts[0].shape[2])
    for place, part in enumerate(parts):
        batch[place, :, width - part.shape[1] :] = part
    return batch


def step_inputs(lengths: Sequence[int], width: int, device: torch.device) -> dict[str, Tensor]:
    """For one more token after rows that are left-padded to `width`."""
    positions = torch.tensor(lengths, device=device)[:, None]
    return {"attention_mask": torch.arange(width + 1, device=device) >= width - positions, "position_ids": positions}


def _parts_in(cache: Any, row: int, length: int) -> list[Tensor]:
    return [part[row, :, -length:] for layer in cache.layers for part in (layer.keys, layer.values)]
