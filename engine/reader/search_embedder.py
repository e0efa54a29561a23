"""Embeddings for searching a conversation, in any language."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModel

from engine.assets import ASSETS
from engine.loading.devices import MAPPED, Placement
from engine.loading.hub import load_model, load_tokenizer
from engine.reader.embedder import Vectors
from engine.runtimes.onnx_encoder import fastest

# Stored vectors are this model's. Another would need a migration that has them all made again.
MODEL = "ibm-granite/granite-embedding-107m-multilingual"
# The mean vector of 600 lines of the lessons. Left in, it makes short, empty lines seem close to everything.
CENTRE = ASSETS / "search_centre.txt"
MAX_TOKENS, BATCH_TEXTS = 256, 16


class SearchEmbedder:
    """It keeps nothing of what it reads."""

    def __init__(self, placement: Placement) -> None:
        self._tokenizer, self._centre = load_tokenizer(MODEL), np.loadtxt(CENTRE, np.float32)
        self._encoder = fastest(load_model(AutoModel, MODEL, MAPPED if placement.device == "cpu" else placement))

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> Vectors:
        """Unit vectors, [texts, width]."""
        vectors = np.empty((len(texts), len(self._centre)), np.float32)
        by_length = sorted(range(len(texts)), key=lambda place: len(texts[place]))
        for start in range(0, len(texts), BATCH_TEXTS):
            places = by_length[start : start + BATCH_TEXTS]
            batch = [texts[place][: MAX_TOKENS * 8] for place in places]
            inputs = self._tokenizer(batch, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
            first = self._encoder(inputs["input_ids"], inputs["attention_mask"])[:, 0]
            vectors[places] = torch.nn.functional.normalize(first, dim=-1).cpu().numpy()
        vectors -= self._centre
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
