"""Runs the lower layers over all of a lesson's pages in one pass, several times faster than a chat is read."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AutoModelForCausalLM

from engine.loading.adapter_choice import readers_adapter
from engine.loading.adapters import merge_adapter
from engine.loading.devices import Placement
from engine.loading.hub import load_model
from engine.runtimes.depths import read_depths
from engine.runtimes.reply_tree import ReplyTree

Stretch = tuple[Sequence[int], int]  # a page's tokens, and the first whose states are wanted
QUERIES_AT_ONCE, ROWS_AT_ONCE = 128, 256
MIXED, LEVELS = 64, 127


class TreeLayers:
    def __init__(self, model: str, placement: Placement) -> None:
        self._model, self._placement = model, placement

    @torch.inference_mode()
    def states(self, stretches: Sequence[Stretch]) -> Tensor:
        """[tokens of each stretch in turn, depths, width]. All pages begin with the same token."""
        tree = ReplyTree([(*tokens[1:], 0) for tokens, _ in stretches])
        nodes = [node for path, (_, start) in zip(tree.paths, stretches, strict=True) for node in path[start:]]
        ids, positions, visible = tree.behind(stretches[0][0][:1], self._placement.device)
        streams = list[Tensor]()
        read = [self._body.layers[depth - 1] for depth in read_depths(self._body.config)]
        hooks = [layer.register_forward_hook(lambda _layer, _given, out: streams.append(out[0])) for layer in read]
        try:
            self._body(input_ids=ids, position_ids=positions, attention_mask=visible, use_cache=False)
        finally:
            for hook in hooks:
                hook.remove()
        return torch.stack(streams, dim=1)[nodes].cpu()

    @cached_property
    def _body(self) -> Any:
        whole = load_model(AutoModelForCausalLM, self._model, self._placement)
        if adapter := readers_adapter(self._model):
            merge_adapter(whole, adapter)
        AttentionInterface.register("tree", _attended)
        whole.set_attn_implementation("tree")
        body = whole.model
        body.layers = body.layers[: read_depths(whole.config)[-1]]
        if self._placement == Placement("cpu", torch.bfloat16):  # such processors multiply bytes twice as fast again
            for name in [name for name, one in body.named_modules() if isinstance(one, nn.Linear) and one.bias is None]:
                body.set_submodule(name, _InBytes(body.get_submodule(name).weight.detach()))
        return body


def _attended(
    _layer: Any, queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """Most of a tree is hidden from any few of its tokens, and is left out of their products."""
    parts, shared = [], keys.shape[1]
    for some, sees in zip(queries.split(QUERIES_AT_ONCE, dim=2), visible[0, 0].split(QUERIES_AT_ONCE), strict=True):
        seen = sees.any(dim=0).nonzero()[:, 0]
        grouped = some[0].reshape(shared, -1, some.shape[-1]) * scaling
        scores = (grouped @ keys[0][:, seen].mT).view(-1, len(sees), len(seen))
        weights = scores.add_(torch.where(sees[:, seen], 0, -torch.inf).to(scores.dtype)).softmax(dim=-1)
        parts.append((weights.view(shared, -1, len(seen)) @ values[0][:, seen]).view(some.shape))
    return torch.cat(parts, dim=2).transpose(1, 2), None


class _InBytes(nn.Module):
    """A product in 8 bits. A Hadamard matrix first spreads the few huge inputs (Ashkboos et al. 2024, QuaRot)."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]])
        self._mixing = (reduce(torch.kron, [pair] * (MIXED.bit_length() - 1)) / MIXED**0.5).to(weight.dtype)
        self._levels, self._steps = self._rounded(weight)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        products = rows.new_empty(len(rows), len(self._levels))
        for some, product in zip(rows.split(ROWS_AT_ONCE), products.split(ROWS_AT_ONCE), strict=True):
            levels, steps = self._rounded(some)
            product.copy_(torch._int_mm(levels, self._levels.T)).mul_(steps).mul_(self._steps.T)
        return products.unflatten(0, inputs.shape[:-1])

    def _rounded(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        mixed = (rows.reshape(-1, MIXED) @ self._mixing).view(rows.shape)
        steps = mixed.abs().amax(1, keepdim=True).clamp(min=1e-12) / LEVELS
        return mixed.div_(steps).round_().clamp_(-LEVELS, LEVELS).to(torch.int8), steps
