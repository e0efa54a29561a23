"""Runs a converted chat model on ONNX Runtime.

Every row has a slot in one buffer of 8-bit keys and values, which the graph reads and extends in place. The live rows
always fill the first slots, so that a step can bind them as one batch without a copy.
"""

import math
import mmap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from engine.errors import EngineError

TOKENS_AT_ONCE = 128  # more would be no faster, and ONNX Runtime keeps the memory that its largest call took


def open_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.enable_mem_pattern = False  # it would keep a buffer for every length of prompt
    # Its threads spin between operators, which is faster, but must rest when torch's turn comes.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@dataclass(eq=False)
class _Row:
    length: int = 0


class OnnxRuntime:
    def __init__(self, graph: Path, skeleton: Any, window: int, rows: int) -> None:
        try:
            self._session = open_session(graph)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise EngineError(
                f"the converted model would not load; delete {graph.parent} to convert it again"
            ) from error
        config = skeleton.config
        angles = type(skeleton.model.rotary_emb)(config)(torch.zeros(1), torch.arange(window)[None])
        self._cos, self._sin = (both[0].chunk(2, dim=-1)[0].contiguous().numpy() for both in angles)
        self._shape = (config.num_hidden_layers, 2, rows, config.num_key_value_heads, window, angles[0].shape[-1])
        self._slots = self._empty_slots()
        self._rows: list[_Row] = []

    def prefill(self, past: list[Tensor], tokens: Sequence[int]) -> tuple[_Row, Tensor, Tensor]:
        slot, row = len(self._rows), _Row()
        states = self._slots[:, :, slot]
        for piece in past:
            states[..., row.length : row.length + piece.shape[-2], :] = piece
            row.length += piece.shape[-2]
        for start in range(0, len(tokens), TOKENS_AT_ONCE):
            logits = self._forward(slot, [row], np.array([tokens[start : start + TOKENS_AT_ONCE]], np.int64))
        self._rows.append(row)
        return row, logits[0], self.states(row)

    def step(self, rows: Sequence[_Row], tokens: Sequence[int]) -> Tensor:
        token_of = dict(zip(rows, tokens, strict=True))
        logits = self._forward(0, self._rows, np.array([[token_of[row]] for row in self._rows], np.int64))
        return logits[[self._rows.index(row) for row in rows]]

    def states(self, row: _Row) -> Tensor:
        return self._slots[:, :, self._rows.index(row), :, : row.length]

    def release(self, row: _Row) -> None:
        slot, last = self._rows.index(row), self._rows.pop()
        if last is not row:
            self._slots[:, :, slot, :, : last.length] = self._slots[:, :, len(self._rows), :, : last.length]
            self._rows[slot] = last
        if not self._rows:
            self._slots = self._empty_slots()

    def _empty_slots(self) -> Tensor:
        """Pages that no row has reached take no memory. NumPy would ask for huge pages, and so take them all."""
        return torch.frombuffer(mmap.mmap(-1, math.prod(self._shape)), dtype=torch.int8).view(self._shape)

    def _forward(self, first_slot: int, rows: list[_Row], tokens: np.ndarray) -> Tensor:
        """`tokens` is [rows, new tokens]. Returns the last position's logits."""
        lengths = np.array([row.length + tokens.shape[1] for row in rows], np.int32)
        binding = self._session.io_binding()
        inputs = {"tokens": tokens, "last": lengths - 1, "longest": np.array(lengths.max())}
        for name, values in (inputs | {"cos": self._cos, "sin": self._sin}).items():
            binding.bind_cpu_input(name, values)
        binding.bind_output("logits")
        shape = [len(rows), *self._slots.shape[3:]]
        start, stride = self._slots[0, 0, first_slot].data_ptr(), self._slots[0, 0].nbytes
        for index in range(2 * len(self._slots)):
            binding.bind_input(f"past.{index}", "cpu", 0, np.int8, shape, start + index * stride)
            binding.bind_output(f"present.{index}", "cpu", 0, np.int8, shape, start + index * stride)
        self._session.run_with_iobinding(binding)
        for row in rows:
            row.length += tokens.shape[1]
        return torch.from_numpy(binding.get_outputs()[0].numpy().copy())
