"""A vector as short text, which can be stored, encrypted and sent like any other."""

from base64 import b64decode, b64encode
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def packed(vector: NDArray[np.float32]) -> str:
    """Its direction, in a byte for each dimension."""
    return b64encode(np.rint(vector * (127 / np.abs(vector).max())).astype(np.int8).tobytes()).decode()


def unpacked(vectors: Sequence[str]) -> NDArray[np.float32]:
    """Unit vectors, [vectors, width]."""
    rows = np.frombuffer(b"".join(map(b64decode, vectors)), np.int8).reshape(len(vectors), -1).astype(np.float32)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))
