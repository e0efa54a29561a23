"""The self-conscious speaker of Kim, Kim and Kim (2020), "Will I Sound Like Me?", in log space.

World 0 is the speaker's own persona; the others are distractors.
"""

import math

import torch
from torch import Tensor

from engine.settings import PriorUpdate


def uniform_prior(worlds: int, device: torch.device | str = "cpu") -> Tensor:
    return torch.full((worlds,), -math.log(worlds), device=device)


def self_conscious(s0: Tensor, prior: Tensor, alpha: float, beta: float) -> tuple[Tensor, Tensor]:
    """From S0 [worlds, vocabulary] and the prior [worlds]: S1 [vocabulary] and L0 [worlds, vocabulary].

    To take several positions or chats at once, give both a further axis after the first.
    """
    listener = (beta * s0 + prior[..., None]).log_softmax(dim=0)  # equation 1
    speaker = (alpha * listener[0] + s0[0]).log_softmax(dim=-1)  # equation 2
    return speaker, listener


def next_prior(s0: Tensor, listener: Tensor, update: PriorUpdate) -> Tensor:
    """The prior for the next token, from S0 and L0 at the chosen one. All are [worlds], or [worlds, chats]."""
    if update == "L0":
        return listener  # equation 3
    if update == "L1":
        return (s0 + listener).log_softmax(dim=0)  # section 5.6
    return torch.full_like(listener, -math.log(len(listener)))
