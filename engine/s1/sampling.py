"""Chooses each chat's next token."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

TOP_K = 40


class TrigramBlocker:
    """Forbids any token that would complete a 3-gram seen before."""

    def __init__(self, context: Sequence[int] = ()) -> None:
        self._followers: dict[tuple[int, ...], set[int]] = {}
        self._last: tuple[int, ...] = ()
        for token in context:
            self.add(token)
        self._last = ()

    def add(self, token: int) -> None:
        if len(self._last) == 2:
            self._followers.setdefault(self._last, set()).add(token)
        self._last = (*self._last[-1:], token)

    def blocked(self) -> set[int]:
        return self._followers.get(self._last, set())


def choose(
    s1: Tensor,
    s0: Tensor,
    penalties: Sequence[dict[int, float]],
    min_p: float,
    temperature: float,
    chances: Sequence[float],
) -> Tensor:
    """`s1` and `s0` are [chats, vocabulary]. Each chat brings its own chance in [0, 1), so no other affects its draw.

    Min-p looks at S0, so that the listener chooses only among tokens that the speaker might have said anyway.
    """
    width = s0.shape[-1]  # a tokenizer may list more
    known = {
        chat * width + token: loss for chat, own in enumerate(penalties) for token, loss in own.items() if token < width
    }
    penalty = s0.new_zeros(s0.numel())
    penalty[list(known)] = s0.new_tensor(list(known.values()))
    s0, scores = s0 - penalty.view(s0.shape), s1 - penalty.view(s0.shape)
    if min_p:
        scores = scores.masked_fill(s0 < s0.amax(dim=-1, keepdim=True) + math.log(min_p), -torch.inf)
    if temperature == 0:
        return scores.argmax(dim=-1)
    best = scores.topk(min(TOP_K, width))
    upto = (best.values / temperature).softmax(dim=-1).cumsum(dim=-1)
    drawn = (upto < s0.new_tensor(chances)[:, None] * upto[:, -1:]).sum(dim=-1, keepdim=True)
    return best.indices.gather(-1, drawn)[:, 0]
