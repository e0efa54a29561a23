"""Where in a chat model the reader takes its states."""

from typing import Any

DEPTHS = (12, 16, 20)  # in layers


def read_depths(config: Any) -> list[int]:
    """A shallow model keeps one layer above them, so that its graph splits like any other."""
    return sorted({max(1, min(depth, config.num_hidden_layers - 1)) for depth in DEPTHS})
