"""Embeddings for searching a conversation, in any language."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModel

from engine.assets import ASSETS
from engine.loading.devices import Placement
from engine.loading.hub import load_model
from engine.reader.embedder import Vectors
from engine.reader.multilingual_tokens import MultilingualTokens
from engine.runtimes.onnx_encoder import fastest

# Stored vectors are this model's. Another would need a migration that has them all made again.
MODEL = "ibm-granite/granite-embedding-107m-multilingual"
# The mean vector of 600 lines of the lessons. Left in, it makes short, empty lines seem close to everything.
CENTRE = ASSETS / "search_centre.txt"
MAX_TOKENS, BATCH_TEXTS = 256, 16


class SearchEmbedder:
    """It keeps nothing of what it reads."""

    def __init__(self, placement: Placement) -> None:
        self._tokens, self._centre = MultilingualTokens(MODEL), np.loadtxt(CENTRE, np.float32)
        self._encoder = fastest(_on_the_cpu() if placement.device == "cpu" else load_model(AutoModel, MODEL, placement))

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> Vectors:
        """Unit vectors, [texts, width]."""
        vectors = np.empty((len(texts), len(self._centre)), np.float32)
        by_length = sorted(range(len(texts)), key=lambda place: len(texts[place]))
        for start in range(0, len(texts), BATCH_TEXTS):
            places = by_length[start : start + BATCH_TEXTS]
            batch = [texts[place][: MAX_TOKENS * 8] for place in places]
            first = self._encoder(*self._tokens.batch(batch, MAX_TOKENS))[:, 0]
            vectors[places] = torch.nn.functional.normalize(first, dim=-1).cpu().numpy()
        vectors -= self._centre
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _on_the_cpu() -> Any:
    """In float32, but for its table of words. That stays mapped from its file, since a community uses few of them."""
    model = load_model(AutoModel, MODEL, Placement("cpu", torch.bfloat16))  # as the file has it
    words = model.get_input_embeddings()
    words.register_forward_hook(lambda _words, _ids, looked_up: looked_up.float())
    model.set_input_embeddings(None)
    model.float().set_input_embeddings(words)
    return model
