"""One reply in progress under S1."""

import math
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from engine.reply.scene import Scene
from engine.s1.equations import next_prior, self_conscious, uniform_prior
from engine.s1.sampling import Dry, TrigramBlocker, choose
from engine.settings import EngineSettings
from engine.speakers.protocol import Speaker
from engine.text import is_finished
from engine.writers.protocol import Draft

# Past this share of `max_tokens`, the reply stops at the next sentence's end.
WIND_DOWN_SHARE = 0.6
RUN_ENDERS = frozenset('\n:"*')


class Decoding:
    def __init__(self, speaker: Speaker, worlds: Sequence[Scene], settings: EngineSettings, seed: int) -> None:
        """`worlds[0]` is the speaker's own."""
        prompts = [tuple(speaker.render(world)) for world in worlds]
        distinct = list(dict.fromkeys(prompts))  # worlds with the same prompt share a row
        self._row_of_world = [distinct.index(prompt) for prompt in prompts]
        self._speaker, self._settings, self._own = speaker, settings, worlds[0]
        self._blocker = TrigramBlocker(prompts[0] if speaker.blocks_context else ())
        self._dry = self._dry_on_own_words()
        self.rows, logits = speaker.open(distinct, seed)
        self._generator = torch.Generator(logits.device).manual_seed(seed)
        self._prior = self._belief = uniform_prior(len(worlds), logits.device)
        self.logits: Tensor = logits  # [rows, vocabulary], for the next token
        self.tokens: list[int] = []

    def advance(self) -> Draft:
        """Choose the next token."""
        settings, speaker = self._settings, self._speaker
        s0 = self.logits.float().log_softmax(dim=-1)[self._row_of_world]
        s1, listener = self_conscious(s0, self._prior, settings.alpha, settings.beta)
        token = choose(s1, s0[0], self._penalties(), settings.min_p, settings.temperature, self._generator)
        if token not in speaker.stop_tokens:
            self._belief = listener[:, token]
            self._prior = next_prior(s0[:, token], self._belief, settings.prior_update)
            self._blocker.add(token)
            self._dry.add(token)
            self.tokens.append(token)
        text, full = speaker.decode(self.tokens), len(self.tokens) >= settings.max_tokens
        wound_down = len(self.tokens) >= settings.max_tokens * WIND_DOWN_SHARE and is_finished(text)
        confidence = float(self._belief[0].exp()) if any(self._row_of_world) else None
        ended = token in speaker.stop_tokens or full or wound_down
        return Draft(text, ended, full, confidence, speaker.uncertainty(self.rows))

    def _penalties(self) -> dict[int, float]:
        speaker = self._speaker
        banned = speaker.banned_tokens | (self._blocker.blocked() if speaker.blocks_trigrams else set())
        if not self.tokens and (self._own.must_go_on or not self._own.begun):
            banned |= speaker.stop_tokens
        unstoppable = {token: loss for token, loss in self._dry.penalties().items() if token not in speaker.stop_tokens}
        return unstoppable | dict.fromkeys(banned, math.inf)

    def _dry_on_own_words(self) -> Dry:
        """What others said is left out, so that the character can quote them."""
        own, speaker, strength = self._own, self._speaker, self._settings.repetition_penalty
        said = [own.prose.examples, *(turn.text for turn in own.history if turn.own), own.begun] if strength else []
        ends_run = cache(lambda token: not RUN_ENDERS.isdisjoint(speaker.decode([token])))
        return Dry(map(speaker.encode, filter(None, said)), strength, ends_run)
