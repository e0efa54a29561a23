"""Runs a causal model on torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, DynamicCache

from engine.loading.adapters import merge_adapter
from engine.loading.devices import Placement
from engine.loading.hub import load_model
from engine.runtimes.reply_tree import ReplyTree

TRIAL_TOKENS = 64


@dataclass(eq=False)
class _Row:
    length: int
    states: Tensor | None  # None while they are in the batch


class AttentionRuntime:
    """All rows step as one left-padded batch, which is put together anew when a row joins or leaves.

    Tokens are ids, or a tensor of input embeddings.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._rows: list[_Row] = []
        self._batch: Any = None

    def prefill(self, past: list[Tensor], tokens: Sequence[int] | Tensor) -> tuple[_Row, Tensor, Tensor]:
        cache = _joined(past)
        logits = self._model(**self._inputs(tokens, 0), cache=cache, use_cache=True, logits_to_keep=1).logits[0, -1]
        states = states_of(cache, row=0, length=cache.get_seq_length())
        return _Row(states.shape[-2], states), logits, states

    def step(self, rows: Sequence[_Row], tokens: Sequence[int] | Tensor) -> Tensor:
        if list(rows) != self._rows:
            self._collate(list(rows))
        lengths = torch.tensor([[row.length] for row in rows], device=self._model.device)
        width = self._batch.get_seq_length()
        logits: Tensor = self._model(
            **self._inputs(tokens, 1),
            attention_mask=torch.arange(width + 1, device=lengths.device) >= width - lengths,
            position_ids=lengths,
            cache=self._batch,
            use_cache=True,
        ).logits[:, -1]
        for row in rows:
            row.length += 1
        return logits

    def states(self, row: _Row) -> Tensor:
        return row.states if row.states is not None else states_of(self._batch, self._rows.index(row), row.length)

    def release(self, row: _Row) -> None:
        row.length = 0
        if not any(other.length for other in self._rows):
            self._rows, self._batch = [], None

    def read(self, past: list[Tensor], prompt: Sequence[int], tree: ReplyTree) -> tuple[Tensor, Tensor]:
        """The logits at the tree's nodes, and the prompt's states. `past` holds those of its beginning."""
        cache = _joined(past)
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
        return logits, states_of(cache, row=0, length=ids.shape[1])[..., : len(prompt), :]

    @cached_property
    def reads_trees(self) -> bool:
        """A tree's mask would replace a sliding window's."""
        return not any(layer.is_sliding for layer in DynamicCache(config=self._model.config).layers)

    def _inputs(self, tokens: Sequence[int] | Tensor, new_axis: int) -> dict[str, Tensor]:
        if isinstance(tokens, Tensor):
            return {"inputs_embeds": tokens.unsqueeze(new_axis)}
        return {"input_ids": torch.tensor(tokens, device=self._model.device).unsqueeze(new_axis)}

    def _collate(self, rows: list[_Row]) -> None:
        width = max(row.length for row in rows)
        padded = []
        for row in rows:
            padded.append(torch.nn.functional.pad(self.states(row), (0, 0, width - row.length, 0)))
            row.states = None
        self._rows, self._batch = rows, _cache_of(torch.stack(padded, dim=2))


class StatefulRuntime:
    """For models whose layers keep more than keys and values, which can be neither cut nor padded."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def prefill(self, past: list[Tensor], tokens: Sequence[int]) -> tuple[Any, Tensor, None]:
        output = self._model(input_ids=torch.tensor([tokens], device=self._model.device), use_cache=True)
        return output.cache, output.logits[0, -1], None

    def step(self, rows: Sequence[Any], tokens: Sequence[int]) -> Tensor:
        ids = torch.tensor(tokens, device=self._model.device).view(-1, 1, 1)
        outputs = [self._model(input_ids=one, cache=row, use_cache=True) for row, one in zip(rows, ids, strict=True)]
        return torch.cat([output.logits[:, -1] for output in outputs])

    def states(self, row: Any) -> None:
        return None

    def release(self, row: Any) -> None:
        """A row owns its cache, so there is nothing to give back."""


def load_torch_runtime(name: str, placement: Placement, adapter: Path | None) -> AttentionRuntime | StatefulRuntime:
    integers = placement.dtype == torch.int8
    model = load_model(AutoModelForCausalLM, name, replace(placement, dtype=torch.bfloat16) if integers else placement)
    if placement.dtype == torch.float16 and _overflows(model):
        del model
        model = load_model(AutoModelForCausalLM, name, replace(placement, dtype=torch.bfloat16))
    if adapter:
        merge_adapter(model, adapter)
    if integers:
        from engine.runtimes.integer_products import in_integers

        model = in_integers(model)
    with torch.inference_mode():
        layers = model(input_ids=torch.tensor([[0]], device=model.device), use_cache=True).cache.layers
    plain = all(type(layer).__name__ in ("DynamicLayer", "DynamicSlidingWindowLayer") for layer in layers)
    if plain and len({part.shape for layer in layers for part in (layer.keys, layer.values)}) == 1:
        return AttentionRuntime(model)
    return StatefulRuntime(model)


@torch.inference_mode()
def _overflows(model: Any) -> bool:
    """Gemma 3's activations pass the range of float16. bfloat16 holds them, and is emulated where it is not native."""
    tokens = torch.arange(TRIAL_TOKENS, device=model.device)[None]
    return not model(input_ids=tokens, use_cache=False).logits.isfinite().all()


def _joined(past: list[Tensor]) -> Any:
    return _cache_of(torch.cat(past, dim=-2).unsqueeze(2)) if past else DynamicCache()


def _cache_of(states: Tensor) -> Any:
    cache = DynamicCache()
    for index, (keys, values) in enumerate(states):
        cache.update(keys, values, index)
    return cache


def states_of(cache: Any, row: int, length: int) -> Tensor:
    parts = [part[row, :, -length:] for layer in cache.layers for part in (layer.keys, layer.values)]
    return torch.stack(parts).unflatten(0, (-1, 2))  # type: ignore[no-any-return]
