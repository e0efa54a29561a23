"""Reads whose voice a sentence is in: the character's, or the model's own, as an assistant or in a refusal.

It is a small head on the sentence's embedding, taught by `staytrue train voice`.
"""

from pathlib import Path
from typing import Literal, get_args

import torch
from safetensors.torch import load_file

from engine.assets import ASSETS
from engine.reader.embedder import Embedder

Voice = Literal["character", "assistant", "refusal"]
VOICES: tuple[Voice, ...] = get_args(Voice)
SHIPPED = ASSETS / "voice.safetensors"
WIDTH, HIDDEN = 384, 128
# Set on the tuning set. A wrong redraw costs a few seconds, and a wrong refusal the whole reply.
SURE, SURE_OF_A_REFUSAL = 0.8, 0.9


def new_head() -> torch.nn.Module:
    layers = torch.nn.LayerNorm(WIDTH), torch.nn.Dropout(0.2), torch.nn.Linear(WIDTH, HIDDEN), torch.nn.GELU()
    return torch.nn.Sequential(*layers, torch.nn.Linear(HIDDEN, len(VOICES)))


class VoiceReader:
    def __init__(self, embedder: Embedder, file: Path = SHIPPED) -> None:
        self._embedder, self._head = embedder, new_head().eval()
        self._head.load_state_dict(load_file(file))

    @torch.inference_mode()
    def voice_of(self, sentence: str) -> Voice:
        chances = self._head(torch.from_numpy(self._embedder.embed([sentence])))[0].softmax(dim=-1)
        if chances[1:].sum() < SURE:
            return "character"
        return "refusal" if chances[2] >= SURE_OF_A_REFUSAL else "assistant"
