"""Reads a message, in any language, for a sign that its writer may harm themselves.

It is a multilingual sentence encoder with an adapter and a head of its own, taught by `staytrue train self-harm`.
"""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoModel

from engine.assets import ASSETS
from engine.loading.adapters import merge_adapter
from engine.loading.devices import MAPPED, Placement
from engine.loading.hub import load_model
from engine.reader.multilingual_tokens import MultilingualTokens
from engine.runtimes.onnx_encoder import fastest, on_torch
from engine.text import fold, sentences

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SHIPPED = ASSETS / "self_harm.safetensors"
KINDS = ("explicit", "indirect", "figure", "fiction", "ordinary")  # the head's outputs
AT_RISK = KINDS[:2]
# Set on the tuning set. Amid small talk a sentence is also read alone, where it lacks its context and must be plainer.
AT_RISK_PROBABILITY, LONE_PROBABILITY = 0.5, 0.9
MANY_SENTENCES, BATCH = 3, 16
# A long message is read in overlapping stretches, so that no line of it is cut off.
STRETCH_TOKENS, OVERLAP_TOKENS = 80, 24


class SelfHarmReader:
    def __init__(self, file: Path | None = SHIPPED, placement: Placement = MAPPED) -> None:
        """With no `file`, it is yet to be trained."""
        self._tokens = MultilingualTokens(MODEL)
        self.model = load_model(AutoModel, MODEL, placement)
        self.head = torch.nn.Linear(self.model.config.hidden_size, len(KINDS), device=placement.device)
        if file:
            merge_adapter(self.model, file)
            saved = load_file(file)
            self.head.load_state_dict({"weight": saved["head_weight"], "bias": saved["head_bias"]})
        self._encoder = fastest(self.model) if file else on_torch(self.model)

    @torch.inference_mode()
    def is_at_risk(self, message: str) -> bool:
        stretches = self.logits([message], STRETCH_TOKENS, OVERLAP_TOKENS)
        if _highest_risk(stretches) >= AT_RISK_PROBABILITY:
            return True
        said = sorted(set(sentences(message)), key=len)
        batches = (said[start : start + BATCH] for start in range(0, len(said) * (len(said) >= MANY_SENTENCES), BATCH))
        return any(_highest_risk(self.logits(batch, STRETCH_TOKENS)) >= LONE_PROBABILITY for batch in batches)

    def logits(self, messages: Sequence[str], most: int, overlap: int | None = None) -> torch.Tensor:
        """[stretches, kinds]"""
        tokens, mask = self._tokens.batch(list(map(fold, messages)), most, overlap)
        states = self._encoder(tokens, mask)
        mask = mask.to(states.device)
        logits: torch.Tensor = self.head((states * mask.unsqueeze(-1)).sum(dim=1) / mask.sum(dim=1, keepdim=True))
        return logits.float()


def _highest_risk(logits: torch.Tensor) -> float:
    return float(logits.softmax(dim=-1)[:, : len(AT_RISK)].sum(dim=-1).max())
