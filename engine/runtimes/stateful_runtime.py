"""Runs a causal model on torch whose layers keep a running state, such as Qwen3.5's, which cannot be cut back."""

from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from engine.runtimes.torch_runtime import left_padded, step_inputs

Tokens = tuple[int, ...]
_RUNNING = ("conv_states", "recurrent_states")


@dataclass(eq=False)
class _Row:
    length: int
    cache: Any  # None while it is in the batch


@dataclass
class _Snapshot:
    cache: Any
    size: int
    has_served: bool = False


class StatefulRuntime:
    """In place of a prefix cache, it keeps a copy of the whole state at the points that were read ahead to."""

    def __init__(self, model: Any, token_bytes: int, *, batches: bool) -> None:
        self._model, self.token_bytes, self._batches = model, token_bytes, batches
        self.budget_bytes = 0
        self._snapshots: OrderedDict[Tokens, _Snapshot] = OrderedDict()  # least recently used first
        self._rows: list[_Row] = []
        self._batch: Any = None

    def prefill(self, past: list[Tensor], tokens: Sequence[int]) -> tuple[_Row, Tensor, None]:
        if known := self._longest(tokens[:-1]):
            self._snapshots[known].has_served = True
        output = self._read(known, tokens)
        return _Row(len(tokens), output.cache), output.logits[0, -1], None

    def read_ahead(self, tokens: Sequence[int], stretch: int, personas: Collection[Sequence[int]]) -> int:
        """How many of `tokens` are known afterwards. A point that was only passed on the way is not kept."""
        wanted, lasting = tuple(tokens), set(map(tuple, personas))
        if wanted in self._snapshots or (
            wanted not in lasting and any(_begins(one, wanted) for one in self._snapshots)
        ):
            return len(wanted)
        known = self._longest(wanted)
        cache = self._read(known, further := wanted[: len(known) + stretch]).cache
        if known and not self._snapshots[known].has_served and known not in lasting:
            del self._snapshots[known]
        self._snapshots[further] = _Snapshot(cache, sum(part.nbytes for part in _tensors_in(cache)))
        while sum(one.size for one in self._snapshots.values()) > self.budget_bytes:
            self._snapshots.popitem(last=False)
        return len(self._longest(tokens))

    def keep_only(self, prompts: Collection[Sequence[int]]) -> None:
        for tokens in list(self._snapshots):
            if not any(_begins(prompt, tokens) for prompt in prompts):
                del self._snapshots[tokens]

    def step(self, rows: Sequence[_Row], tokens: Sequence[int]) -> Tensor:
        ids = torch.tensor(tokens, device=self._model.device)[:, None]
        if not self._batches:
            fed = zip(rows, ids, strict=True)
            outputs = (self._model(input_ids=one[None], cache=row.cache, use_cache=True) for row, one in fed)
            return torch.cat([output.logits[:, -1] for output in outputs])
        if list(rows) != self._rows:
            self._collate(list(rows))
        lengths = [row.length for row in rows]
        padding = step_inputs(lengths, max(lengths), ids.device)
        logits: Tensor = self._model(input_ids=ids, **padding, cache=self._batch, use_cache=True).logits[:, -1]
        for row in rows:
            row.length += 1
        return logits

    def states(self, row: _Row) -> None:
        return None

    def release(self, row: _Row) -> None:
        row.length = 0
        if not any(other.length for other in self._rows):
            self._rows, self._batch = [], None

    def _longest(self, tokens: Sequence[int]) -> Tokens:
        found = sorted((one for one in self._snapshots if _begins(tokens, one)), key=len)
        for one in (*found[:1], *found[-1:]):  # the persona's, and the chat's latest
            self._snapshots.move_to_end(one)
        return found[-1] if found else ()

    def _read(self, known: Tokens, tokens: Sequence[int]) -> Any:
        ids = torch.tensor([tokens[len(known) :]], device=self._model.device)
        cache = deepcopy(self._snapshots[known].cache) if known else None
        return self._model(input_ids=ids, cache=cache, use_cache=True, logits_to_keep=1)

    def _collate(self, rows: list[_Row]) -> None:
        """The first row's cache becomes the batch, a layer at a time."""
        places = [(self._batch, self._rows.index(row)) if row.cache is None else (row.cache, 0) for row in rows]
        batch = places[0][0]
        for index, merged in enumerate(batch.layers):
            layers = [
                (cache.layers[index], place, row.length) for (cache, place), row in zip(places, rows, strict=True)
            ]
            for name in ("keys", "values") if hasattr(merged, "keys") else ():
                parts = [getattr(layer, name)[place, :, -length:] for layer, place, length in layers]
                setattr(merged, name, left_padded(parts))
            for name in _RUNNING:
                for key in [key for key, state in getattr(merged, name, {}).items() if state is not None]:
                    getattr(merged, name)[key] = torch.stack([getattr(one, name)[key][at] for one, at, _ in layers])
        self._rows, self._batch = rows, batch
        for row in rows:
            row.cache = None


def _begins(tokens: Sequence[int], beginning: Tokens) -> bool:
    return tuple(tokens[: len(beginning)]) == beginning


def _tensors_in(cache: Any) -> Iterator[Tensor]:
    for value in (value for layer in cache.layers for value in vars(layer).values()):
        yield from filter(torch.is_tensor, value.values() if isinstance(value, dict) else [value])
