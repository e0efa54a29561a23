"""Replies in progress under S1."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from engine.s1.equations import next_prior, self_conscious, uniform_prior
from engine.s1.repetition import Repetition
from engine.s1.sampling import TrigramBlocker, choose
from engine.scene import Draft, Scene
from engine.settings import EngineSettings
from engine.speakers.protocol import Speaker
from engine.text import is_finished

# Past this share of `max_tokens`, a light model's reply stops at the next sentence's end.
WIND_DOWN_SHARE = 0.6


class Decoding:
    def __init__(self, speaker: Speaker, worlds: Sequence[Scene], settings: EngineSettings, seed: int) -> None:
        """`worlds[0]` is the speaker's own."""
        prompts = [tuple(speaker.render(world)) for world in worlds]
        distinct = list(dict.fromkeys(prompts))  # worlds with the same prompt share a row
        self._row_of_world = [distinct.index(prompt) for prompt in prompts]
        self._speaker, self._settings, self._own = speaker, settings, worlds[0]
        self._blocker = TrigramBlocker(prompts[0] if speaker.blocks_context else ())
        self._repetition = Repetition(speaker, worlds[0], settings)
        self.rows, logits = speaker.open(distinct, seed)
        self._chance = random.Random(seed).random
        self._prior, self._confidence = uniform_prior(len(worlds), logits.device), 1 / len(worlds)
        self.logits: Tensor = logits  # [rows, vocabulary], for the next token
        self.tokens: list[int] = []

    @staticmethod
    def advance(decodings: Sequence["Decoding"]) -> list[Draft]:
        """Each takes its next token. Those with the same settings share each operation, and one wait for the device."""
        alike, drafts = defaultdict(list), {}
        for one in decodings:
            alike[one._settings, len(one._row_of_world)].append(one)
        for (settings, _), chats in alike.items():
            logits = torch.stack([one.logits[one._row_of_world] for one in chats], dim=1)
            s0 = logits.float().log_softmax(dim=-1)  # [worlds, chats, vocabulary]
            prior = torch.stack([one._prior for one in chats], dim=1)
            s1, listener = self_conscious(s0, prior, settings.alpha, settings.beta)
            penalties, chances = [one._penalties() for one in chats], [one._chance() for one in chats]
            tokens = choose(s1, s0[0], penalties, settings.min_p, settings.temperature, chances)
            chosen = torch.arange(len(chats), device=tokens.device), tokens
            belief = listener[:, *chosen]
            prior = next_prior(s0[:, *chosen], belief, settings.prior_update)
            news = torch.stack([tokens.float(), belief[0].exp()], dim=1).tolist()
            for one, own_prior, (token, confidence) in zip(chats, prior.unbind(1), news, strict=True):
                drafts[one] = one._take(int(token), own_prior, confidence)
        return [drafts[one] for one in decodings]

    def _take(self, token: int, prior: Tensor, belief: float) -> Draft:
        settings, speaker = self._settings, self._speaker
        if token not in speaker.stop_tokens:
            self._prior, self._confidence = prior, belief
            self._blocker.add(token)
            self._repetition.add(token)
            self.tokens.append(token)
        text, full = speaker.decode(self.tokens), len(self.tokens) >= min(settings.max_tokens, speaker.longest)
        is_late = settings.is_light and len(self.tokens) >= settings.max_tokens * WIND_DOWN_SHARE
        wound_down = is_late and is_finished(text) and token not in speaker.stop_tokens
        confidence = self._confidence if any(self._row_of_world) else None
        ended = token in speaker.stop_tokens or full or wound_down
        return Draft(
            text, ended, full or wound_down, False, confidence, speaker.uncertainty(self.rows), len(self.tokens)
        )

    def _penalties(self) -> dict[int, float]:
        speaker = self._speaker
        banned = speaker.banned_tokens | (self._blocker.blocked() if speaker.blocks_trigrams else set())
        if not self.tokens and (self._own.must_go_on or not self._own.begun):
            banned |= speaker.stop_tokens
        losses = self._repetition.penalties()
        unstoppable = {token: loss for token, loss in losses.items() if token not in speaker.stop_tokens}
        return unstoppable | dict.fromkeys(banned, math.inf)
