"""Lays a dialogue out as one list of ids: the condition, then each turn behind the mark of its speaker.

A mark is a negative id. The model reads it as a line break, and takes from it the token type of what follows.
"""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from engine.api import Turn
from engine.prompt.plain_text import PlainText
from engine.speakers.cvae.config import CvaeConfig
from engine.text import fold

CONDITION, OTHER, OWN = -1, -2, -3
CONDITION_FACTS, CONDITION_TOKENS = 5, 96  # as in ConvAI2's longest personas


class Layout:
    def __init__(self, tokenizer: Any, config: CvaeConfig) -> None:
        self.tokenizer = tokenizer
        self.text = PlainText(tokenizer)
        (self.end,) = self.text.encode("\n")
        self._config = config

    def prompt(self, facts: Iterable[str], history: Sequence[Turn]) -> list[int]:
        return [*self.condition(facts), *self.turns(history[-self._config.turns :]), OWN]

    def condition(self, facts: Iterable[str]) -> list[int]:
        ids = [CONDITION]
        for fact in islice(facts, CONDITION_FACTS):
            line = self.text.encode(f" {self._clipped(fact)}")
            if len(ids) + len(line) > CONDITION_TOKENS:
                break
            ids += line
        return ids

    def turns(self, history: Iterable[Turn]) -> list[int]:
        return [one for turn in history for one in (OWN if turn.own else OTHER, *self._utterance(turn.text))]

    def reply(self, text: str) -> list[int]:
        """A long one loses its end, where a turn that is only read loses its middle."""
        return [*self.text.encode(self.text.defuse(fold(text)))[: self._config.utterance_tokens], self.end]

    def _utterance(self, text: str) -> list[int]:
        return self.text.encode(self._clipped(text))[: self._config.utterance_tokens]

    def _clipped(self, text: str) -> str:
        return self.text.clip(fold(text), self._config.utterance_tokens)


def split(prompt: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
    """The condition and the context of a prompt, each ending in a mark."""
    first_turn = next(position for position, one in enumerate(prompt) if one in (OTHER, OWN))
    return [*prompt[:first_turn], OWN], [CONDITION, *prompt[first_turn:]]
