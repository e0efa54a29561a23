"""Sentence embeddings, for the judge's relevance gate and for recall."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from cachetools import LRUCache
from numpy.typing import NDArray
from transformers import AutoModel

from engine.loading.devices import Placement
from engine.loading.hub import load_model, load_tokenizer
from engine.text import fold

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 128
BATCH_TEXTS = 64
CACHED_TEXTS = 20_000  # 30 MB of vectors

AUTHOR = -1  # in place of a conversation, for a persona's own text

Vectors = NDArray[np.float32]


def closest(cosines: Vectors, count: int | None = None, relevance: float = -math.inf) -> list[tuple[int, float]]:
    """Indices with their cosines, best first, and in their own order where they tie."""
    best = (-cosines).argsort(kind="stable")[:count].tolist()
    return [(index, float(cosines[index])) for index in best if cosines[index] >= relevance]


class Embedder:
    def __init__(self, placement: Placement) -> None:
        self._tokenizer = load_tokenizer(MODEL)
        self._model = load_model(AutoModel, MODEL, placement)
        self._cache: LRUCache[str, tuple[Vectors, int | None]] = LRUCache(CACHED_TEXTS)
        self._conversation: int | None = None

    @contextmanager
    def within(self, conversation: int) -> Iterator[None]:
        """What is embedded meanwhile is forgotten with this conversation. Anything else is forgotten with any."""
        before, self._conversation = self._conversation, conversation
        try:
            yield
        finally:
            self._conversation = before

    def embed_authored(self, texts: Sequence[str]) -> None:
        with self.within(AUTHOR):
            self.embed(texts)

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Unit vectors, [texts, width], so that a dot product is a cosine."""
        known = {text: self._cache[text][0] for text in texts if text in self._cache}
        missing = sorted(set(texts) - known.keys(), key=lambda text: (len(text), text))
        for start in range(0, len(missing), BATCH_TEXTS):
            batch = missing[start : start + BATCH_TEXTS]
            fresh = dict(zip(batch, self._encode(batch), strict=True))
            known.update(fresh)
            self._cache.update({text: (vector, self._conversation) for text, vector in fresh.items()})
        vectors = np.array([known[text] for text in texts], dtype=np.float32)
        return vectors.reshape(len(texts), self._model.config.hidden_size)

    def nearest(self, query: str, texts: Sequence[str], count: int, relevance: float = -1.0) -> list[tuple[int, float]]:
        """Indices into `texts` with their cosines, best first."""
        if not texts or not count:
            return []
        vectors = self.embed([query, *texts])
        return closest(vectors[1:] @ vectors[0], count, relevance)

    def forget(self, conversations: Collection[int] | None = None) -> None:
        for text, (_, source) in list(self._cache.items()):
            if source != AUTHOR and (source is None or conversations is None or source in conversations):
                del self._cache[text]

    @torch.inference_mode()
    def _encode(self, texts: list[str]) -> Vectors:
        inputs = self._tokenizer(
            [fold(text) for text in texts], padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
        ).to(self._model.device)
        hidden = self._model(**inputs).last_hidden_state.float()
        pooled = (hidden * inputs["attention_mask"].unsqueeze(-1)).sum(dim=1)
        return torch.nn.functional.normalize(pooled, dim=-1).cpu().numpy()
