"""A speaker as the papers have it, with no recall and no guard. Evaluation and distractor labelling share it."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import torch
from tqdm.asyncio import tqdm

from engine.errors import EngineError
from engine.loading.devices import Placement
from engine.loading.hub import load_config
from engine.loading.worker import Worker
from engine.reader.models import Models
from engine.runtimes.onnx_conversion import FAMILIES, bits_for
from engine.runtimes.onnx_weights import skeleton_of
from engine.s1.distractors.selectors import Choice
from engine.scene import Scene
from engine.settings import EngineSettings, HostSettings
from engine.speakers import load_speaker
from engine.speakers.protocol import Speaker
from engine.writers.local import LocalWriter
from engine.writers.rivals import Rivals

GREEDY = {"runtime": "torch", "temperature": 0, "min_p": 0, "repetition_penalty": 0}


class LoneSpeaker:
    """It runs on torch, which can read all candidates in one pass. The model is loaded when first used."""

    def __init__(self, shared: HostSettings, settings: EngineSettings) -> None:
        self._shared, self.settings = shared, settings.model_copy(update=GREEDY)
        self.models, self.worker = Models(shared), Worker()
        self.placement = _placement(settings, self.models.placement)

    @cached_property
    def speaker(self) -> Speaker:
        return load_speaker(self.settings, self._shared, self.placement)

    @cached_property
    def _rivals(self) -> Rivals:
        """Integers read quickly but write slowly, so such a model writes on the runtime of its chats."""
        usual, as_in_chats = self.models.placement, self.settings.model_copy(update={"runtime": "auto"})
        speaker = self.speaker if self.placement == usual else load_speaker(as_in_chats, self._shared, usual)
        if not speaker.follows_instructions:
            raise EngineError("The speaker writes the rivals, so this needs a chat model that has no adapter.")
        return Rivals(LocalWriter(speaker, self.settings, self.models, self.worker, self._shared.batch_chats))

    def world(self, own: Scene, choice: Choice) -> Scene:
        if choice == "rivals":
            return replace(own, facts=asyncio.run(self._rivals.of(own.facts)))
        return replace(own, facts=() if isinstance(choice, str) else choice)

    def write_rivals(self, facts: Iterable[str]) -> None:
        """Many at once take far less time than each when it is needed."""
        if writing := [self._rivals.of([fact]) for fact in dict.fromkeys(facts)]:
            asyncio.run(tqdm.gather(*writing, desc="Writing rivals", delay=2))


def _placement(settings: EngineSettings, usual: Placement) -> Placement:
    """A model that chats in 4 bits reads in 8, unless the machine has a number format that is faster than float32."""
    may_round = settings.kind == "chat" and settings.runtime == "auto" and not settings.is_gguf
    if not may_round or usual != Placement("cpu", torch.float32):
        return usual
    large = load_config(settings.source).model_type in FAMILIES and bits_for(skeleton_of(settings.source)) == 4
    return replace(usual, dtype=torch.int8) if large else usual
