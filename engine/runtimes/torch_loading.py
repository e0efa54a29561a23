"""Loads a causal model on torch, and chooses the runtime that its layers allow."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch

from engine.loading.adapters import merge_adapter
from engine.loading.devices import Placement
from engine.loading.hub import causal_class, load_config, load_model
from engine.runtimes.stateful_runtime import StatefulRuntime
from engine.runtimes.torch_runtime import AttentionRuntime

TRIAL_TOKENS = 64
# The last is a layer that reads another's keys and values, as in Gemma 4.
_ATTENTION_LAYERS = {"DynamicLayer", "DynamicSlidingWindowLayer", "DummyLayer"}
# By name and adapter, so that the reader can use a speaker's weights.
ACCELERATED: WeakValueDictionary[tuple[str, Path | None], Any] = WeakValueDictionary()


def load_torch_runtime(name: str, placement: Placement, adapter: Path | None) -> AttentionRuntime | StatefulRuntime:
    integers, auto_class = placement.dtype == torch.int8, causal_class(load_config(name))
    model = load_model(auto_class, name, replace(placement, dtype=torch.bfloat16) if integers else placement)
    if placement.dtype == torch.float16 and _overflows(model):
        del model
        model = load_model(auto_class, name, replace(placement, dtype=torch.bfloat16))
    if adapter:
        merge_adapter(model, adapter)
    if placement.device != "cpu":
        ACCELERATED[name, adapter] = model
    if integers:
        from engine.runtimes.integer_products import in_integers

        model = in_integers(model)
    with torch.inference_mode():
        layers = model(input_ids=torch.tensor([[0]], device=model.device), use_cache=True).cache.layers
    kinds = {type(layer).__name__ for layer in layers}
    parts = (getattr(layer, name, None) for layer in layers for name in ("keys", "values"))
    token_bytes = sum(part.nbytes for part in parts if part is not None)
    if kinds <= _ATTENTION_LAYERS:
        return AttentionRuntime(model, token_bytes)
    return StatefulRuntime(model, token_bytes, batches=kinds == {"DynamicLayer", "LinearAttentionLayer"})


@torch.inference_mode()
def _overflows(model: Any) -> bool:
    """Gemma 3's activations pass the range of float16. bfloat16 holds them, and is emulated where it is not native."""
    tokens = torch.arange(TRIAL_TOKENS, device=model.device)[None]
    return not model(input_ids=tokens, use_cache=False).logits.isfinite().all()
