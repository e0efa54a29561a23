"""Where in a chat model the reader takes its states, and where its adapter works."""

from typing import Any

DEPTHS = (12, 16, 20)  # in layers
ADAPTED = "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj", "mlp.down_proj"


def read_depths(config: Any) -> list[int]:
    """A shallow model keeps one layer above them, so that its graph splits like any other."""
    return sorted({max(1, min(depth, config.num_hidden_layers - 1)) for depth in DEPTHS})


def adapted_layers(config: Any) -> range:
    """Those above the lowest depth, so that training can start from kept states."""
    return range(read_depths(config)[0], read_depths(config)[-1])
