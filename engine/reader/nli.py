"""Natural language inference: does a hypothesis follow from a premise, or go against it?"""

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForSequenceClassification

from engine.errors import EngineError
from engine.loading.adapters import Changes, adapter_changes, applied
from engine.loading.devices import MAPPED, Placement
from engine.loading.hub import load_model, load_tokenizer
from engine.reader.deberta import narrow_positions
from engine.text import fold

GENERAL_MODEL = "cross-encoder/nli-deberta-v3-small"
LABELS = ("entailment", "neutral", "contradiction")
ENTAILMENT, NEUTRAL, CONTRADICTION = range(3)
MAX_TOKENS = 160
CPU_BATCH_PAIRS, GPU_BATCH_PAIRS = 8, 64  # a CPU pays for each token of padding

Pair = tuple[str, str]  # premise, hypothesis


class Nli:
    def __init__(self, name: str, placement: Placement) -> None:
        self.tokenizer = load_tokenizer(name)
        self.model = _with_words_on_disk(name, placement)
        self._changes: Changes = {}
        narrow_positions(self.model)
        columns = {label.lower(): int(column) for column, label in self.model.config.id2label.items()}
        if set(columns) != set(LABELS):
            raise EngineError(f'"{name}" is not an NLI model: its labels are {", ".join(columns)}.')
        self.columns = [columns[label] for label in LABELS]

    def adapted(self, adapter: Path) -> "Nli":
        """The same weights, read through an adapter."""
        other = copy(self)
        for name, factors in adapter_changes(self.model, adapter).items():
            left, right = (one.to(self.model.get_parameter(name)) for one in factors)
            other._changes = other._changes | {name: (left, right)}
        return other

    def logits(self, pairs: Sequence[Pair]) -> Any:
        """[pairs, 3] in the order of LABELS, whatever order the model has them in."""
        inputs = self.tokenizer(
            [fold(premise) for premise, _ in pairs],
            [fold(hypothesis) for _, hypothesis in pairs],
            padding=True,
            truncation=True,
            max_length=MAX_TOKENS,
            return_tensors="pt",
        ).to(self.model.device)
        with applied(self.model, self._changes):
            return self.model(**inputs).logits[:, self.columns].float()

    @torch.inference_mode()
    def probabilities(self, pairs: Sequence[Pair]) -> NDArray[np.float32]:
        """[pairs, 3]. Each distinct pair is read once, beside others of its length."""
        distinct = sorted(set(pairs), key=lambda pair: (len(pair[0]) + len(pair[1]), pair))
        read: dict[Pair, Any] = {}
        size = CPU_BATCH_PAIRS if self.model.device.type == "cpu" else GPU_BATCH_PAIRS
        for start in range(0, len(distinct), size):
            batch = distinct[start : start + size]
            read.update(zip(batch, self.logits(batch).softmax(dim=-1).cpu().numpy(), strict=True))
        return np.array([read[pair] for pair in pairs], dtype=np.float32).reshape(len(pairs), len(LABELS))


def _with_words_on_disk(name: str, placement: Placement) -> Any:
    """Most of such a model is its table of words, of which a chat uses few. On a CPU it stays mapped from its file."""
    if placement.device != "cpu":
        return load_model(AutoModelForSequenceClassification, name, placement)
    model = load_model(AutoModelForSequenceClassification, name, MAPPED)
    model.set_input_embeddings(None)
    model.to(placement.dtype)
    # Mapped anew, so that the pages which the conversion read are let go.
    words = load_model(AutoModelForSequenceClassification, name, MAPPED).get_input_embeddings()
    words.register_forward_hook(lambda _words, _ids, looked_up: looked_up.to(placement.dtype))
    model.set_input_embeddings(words)
    return model


def polarity(probabilities: NDArray[np.float32]) -> NDArray[np.int64]:
    """+1 for entailment, 0 for neutral and -1 for contradiction, as both papers count."""
    return np.asarray(1 - probabilities.argmax(axis=-1))
