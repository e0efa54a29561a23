"""A linear layer that multiplies in 8-bit integers. On long inputs it is faster than float32.

It multiplies the Fourier transforms of inputs and weights. The product is the same, but the few huge inputs that would
make the rest round to nothing are spread thin. QuaRot (Ashkboos et al. 2024) does this with a Hadamard matrix.
"""

from functools import cache

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from engine.runtimes.onnx_graph import MICROSOFT, model_of
from engine.runtimes.onnx_runtime import open_session

INPUT_LEVELS, INPUT_ZERO = 127, 128
WEIGHT_LEVELS = 63  # AVX2 adds two products in 16 bits, which 127 would overflow
OUTPUTS_AT_ONCE = 128  # while the weights are rounded, which would otherwise triple the memory


class IntegerLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        frequencies = linear.in_features // 2 + 1
        self._levels = np.empty((2 * frequencies, linear.out_features), np.int8)
        self._steps = np.empty(linear.out_features, np.float32)
        for start in range(0, linear.out_features, OUTPUTS_AT_ONCE):
            some = slice(start, start + OUTPUTS_AT_ONCE)
            spectrum = _spectrum(linear.weight.detach()[some].float())
            spectrum[:, 2 : linear.in_features + linear.in_features % 2] *= 2  # these stand for their mirror images too
            levels, steps = _rounded(spectrum, WEIGHT_LEVELS)
            self._levels[:, some], self._steps[some] = levels.to(torch.int8).T, steps[:, 0]
        self._bias = None if linear.bias is None else linear.bias.detach().float()

    def forward(self, inputs: Tensor) -> Tensor:
        levels, steps = _rounded(_spectrum(inputs.flatten(0, -2)), INPUT_LEVELS)
        feeds = {"inputs": levels.add_(INPUT_ZERO).byte().numpy(), "levels": self._levels, "steps": self._steps}
        product = torch.from_numpy(_session().run(None, feeds)[0]).mul_(steps).unflatten(0, inputs.shape[:-1])
        return product if self._bias is None else product + self._bias  # type: ignore[no-any-return]


def in_integers(model: nn.Module) -> nn.Module:
    """The rest of the model is left in float32."""
    for name in [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]:
        model.set_submodule(name, IntegerLinear(model.get_submodule(name)))  # type: ignore[arg-type]
    return model.float()


def _spectrum(rows: Tensor) -> Tensor:
    return torch.view_as_real(torch.fft.rfft(rows, norm="ortho")).flatten(1)


def _rounded(rows: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The rows in whole steps, in place, and each row's step."""
    steps = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp(min=1e-12) / most
    return rows.div_(steps).round_(), steps


@cache
def _session() -> onnxruntime.InferenceSession:
    """One for all layers, since each session has threads of its own."""
    declare, kinds = helper.make_tensor_value_info, TensorProto
    inputs = ["inputs", "levels", "one", "steps", "zero"]
    graph = helper.make_graph(
        [helper.make_node("MatMulIntegerToFloat", inputs, ["product"], domain=MICROSOFT)],
        "product",
        [
            declare("inputs", kinds.UINT8, ["rows", "in"]),
            declare("levels", kinds.INT8, ["in", "out"]),
            declare("steps", kinds.FLOAT, ["out"]),
        ],
        [declare("product", kinds.FLOAT, ["rows", "out"])],
        [helper.make_tensor("one", kinds.FLOAT, [], [1]), helper.make_tensor("zero", kinds.UINT8, [], [INPUT_ZERO])],
    )
    return open_session(model_of(graph).SerializeToString())
