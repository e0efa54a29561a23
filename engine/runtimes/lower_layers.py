"""Runs a chat model's lower layers alone, for the reader.

What a run gives for each token is one row: its keys and values, and then its stream at each of the read depths.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, DynamicCache

from engine.loading.adapter_choice import readers_adapter
from engine.loading.adapters import Changes, applied, merge_adapter, placed
from engine.loading.devices import Placement
from engine.loading.hub import load_model
from engine.runtimes.depths import ADAPTED, adapted_layers, read_depths
from engine.runtimes.onnx_conversion import converted
from engine.runtimes.onnx_runtime import Factors, Layers, angles_of, empty_slots
from engine.runtimes.onnx_weights import LOWER, PRODUCTS
from engine.runtimes.saved_prompts import SavedPrompts
from engine.runtimes.torch_loading import ACCELERATED

WINDOW_TOKENS = 4096


class LowerLayers(Protocol):
    saved: SavedPrompts | None

    def run(self, past: list[Tensor], tokens: Sequence[int]) -> Tensor:
        """The rows of `tokens`, given those of what comes before them."""

    def streams(self, rows: Tensor) -> Tensor:
        """[tokens, depths, width], on the CPU."""


def load_lower_layers(model: str, placement: Placement, changes: Changes) -> LowerLayers:
    """With the speaker's own weights, if that is the same model. Only the reader sees `changes`."""
    adapter = readers_adapter(model)
    if (shared := ACCELERATED.get((model, adapter))) is not None:
        return TorchLayers(shared, changes)
    if placement.device == "cpu":
        return OnnxLayers(*converted(model, adapter), changes)
    whole = load_model(AutoModelForCausalLM, model, replace(placement, device="cpu"))
    if adapter:
        merge_adapter(whole, adapter)
    return TorchLayers(whole, changes, placement.device)


class OnnxLayers:
    def __init__(self, folder: Path, skeleton: Any, changes: Changes) -> None:
        depths = read_depths(skeleton.config)
        self._factors = _as_inputs(changes, skeleton)
        self.saved: SavedPrompts | None = SavedPrompts(folder / "read", b"".join(map(bytes, self._factors.values())))
        self._layers, self._angles = Layers.of(folder / LOWER), angles_of(skeleton, WINDOW_TOKENS)
        self._slots = empty_slots(skeleton, depths[-1], 1, WINDOW_TOKENS)
        self._by_token = self._slots[:, :, 0].movedim(-2, 0)
        self._state_bytes, self._depths = self._by_token[0].numel(), len(depths)

    def run(self, past: list[Tensor], tokens: Sequence[int]) -> Tensor:
        start = 0
        for piece in past:
            place = self._by_token[start : (start := start + len(piece))]
            place.copy_(piece[:, : self._state_bytes].view(place.shape))
        lengths = np.array([start + len(tokens)], np.int32)
        streams = self._layers.run(np.array([tokens], np.int64), lengths, self._slots, self._angles, self._factors)
        packed = torch.from_numpy(np.concatenate(streams, axis=-1)[0]).bfloat16().view(torch.int8)
        return torch.cat([self._by_token[start : start + len(tokens)].flatten(1), packed], dim=1)

    def streams(self, rows: Tensor) -> Tensor:
        return rows[:, self._state_bytes :].contiguous().view(torch.bfloat16).reshape(len(rows), self._depths, -1)


def _as_inputs(changes: Changes, skeleton: Any) -> Factors:
    factors: Factors = {}
    for index in adapted_layers(skeleton.config) if changes else ():
        for product, modules in PRODUCTS.items():
            if modules[0] in ADAPTED:
                lefts, rights = zip(*(changes[f"layers.{index}.{module}"] for module in modules), strict=True)
                factors[f"{index}.{product}.A"] = torch.cat(rights).T.contiguous().numpy()
                factors[f"{index}.{product}.B"] = torch.block_diag(*lefts).T.contiguous().numpy()
    return factors


class TorchLayers:
    saved: SavedPrompts | None = None

    def __init__(self, whole: Any, changes: Changes, device: str | None = None) -> None:
        self._depths, self._config = read_depths(whole.config), whole.config
        self._body = copy(whole.model)
        self._body._modules = whole.model._modules | {"layers": whole.model.layers[: self._depths[-1]]}
        self._body.to(device or whole.device)
        self._changes = placed(changes, self._body.device, whole.dtype)
        self._shape = self._depths[-1], 2, whole.config.num_key_value_heads, whole.model.layers[0].self_attn.head_dim
        self._states = int(np.prod(self._shape))

    @torch.inference_mode()
    def run(self, past: list[Tensor], tokens: Sequence[int]) -> Tensor:
        cache, streams = DynamicCache(), list[Tensor]()
        if past:
            states = torch.cat(past)[:, : self._states].unflatten(1, self._shape).movedim(0, -2)
            for index, (keys, values) in enumerate(states):
                cache.update(keys[None], values[None], index)
        read = [self._body.layers[depth - 1] for depth in self._depths]
        hooks = [layer.register_forward_hook(lambda _layer, _given, out: streams.append(out[0])) for layer in read]
        try:
            with applied(self._body, self._changes):
                self._body(input_ids=torch.tensor([tokens], device=self._body.device), cache=cache, use_cache=True)
        finally:
            for hook in hooks:
                hook.remove()
        parts = (part[0, :, -len(tokens) :] for layer in cache.layers for part in (layer.keys, layer.values))
        return torch.cat([*(part.transpose(0, 1).flatten(1) for part in parts), *streams], dim=1)

    def streams(self, rows: Tensor) -> Tensor:
        return rows[:, self._states :].reshape(len(rows), len(self._depths), -1).cpu()
