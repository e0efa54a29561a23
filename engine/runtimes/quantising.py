"""Rounds a matrix to a few bits in blocks, as ONNX Runtime's MatMulNBits reads it."""

import torch
from torch import Tensor

BLOCK = 64  # weights that share a scale
# Each block tries these shares of its full range. Clipping its extremes gives the rest a finer step.
RANGES = (1.0, 0.94, 0.88, 0.82)
# How far a column is enlarged for meeting large inputs, which are shrunk to match (Lin et al. 2023, AWQ).
BALANCE = 0.4
WEIGHTS_AT_ONCE = 2**17  # they stay in the processor's cache through every range


def quantised(weight: Tensor, bits: int, power: Tensor | None = None) -> dict[str, Tensor]:
    """`weight` is [outputs, inputs]. `power` is the mean square of each input, by which errors are weighed.

    The product is `(x * balance) @ ((weight - zeros) * scales).T`.
    """
    power = torch.ones(weight.shape[1]) if power is None else (power / power.median().clamp(min=1e-12)).clamp(min=1e-2)
    balance = power ** (-BALANCE / 2)
    padding = (0, -weight.shape[1] % BLOCK)
    importance = torch.nn.functional.pad(power * balance**2, padding).view(-1, BLOCK)
    rounded = [
        _rounded(torch.nn.functional.pad(rows / balance, padding).unflatten(1, (-1, BLOCK)), importance, bits)
        for rows in weight.split(max(1, WEIGHTS_AT_ONCE // weight.shape[1]))
    ]
    levels, scales, zeros = map(torch.cat, zip(*rounded, strict=True))
    return {"weight": _packed(levels, bits), "scales": scales, "zeros": _packed(zeros, bits), "balance": balance}


def _rounded(blocks: Tensor, importance: Tensor, bits: int) -> tuple[Tensor, Tensor, Tensor]:
    """Levels [rows, blocks, BLOCK], then scales and zero points [rows, blocks]."""
    top = 2**bits - 1
    low, high = blocks.amin(-1, keepdim=True).clamp(max=0), blocks.amax(-1, keepdim=True).clamp(min=0)
    step = ((high - low) / top).clamp(min=1e-12)
    zeros = (-low / step).round()
    steps = step * torch.tensor(RANGES if bits < 8 else RANGES[:1]).view(-1, 1, 1, 1)

    def levels_at(step: Tensor) -> Tensor:
        return (blocks / step).round_().clamp_(-zeros, top - zeros)

    errors = torch.stack([levels_at(one).mul_(one).sub_(blocks).square_().mul_(importance).sum(-1) for one in steps])
    levels = levels_at(steps.gather(0, errors.min(0).indices[None, ..., None])[0])
    weighed = levels * importance
    scales = (weighed * blocks).sum(-1) / (weighed * levels).sum(-1).clamp(min=1e-12)  # least squares
    return (levels + zeros).byte(), scales, zeros[..., 0].byte()


def _packed(levels: Tensor, bits: int) -> Tensor:
    if bits == 8:
        return levels
    levels = torch.nn.functional.pad(levels, (0, levels.shape[-1] % 2))
    return levels[..., ::2] | levels[..., 1::2] << 4
