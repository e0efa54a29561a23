"""Chooses the other personas that the listener tells the character apart from."""

import json
import random
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Protocol

from engine.api import ReplyRequest
from engine.text import full_stop, sentence_case, words

PERSONAS = Path(__file__).parent / "assets" / "distractors.json"

Facts = tuple[str, ...]


class Selector(Protocol):
    def select(self, request: ReplyRequest, count: int) -> list[Facts]:
        """Never the speaker's own persona."""


class RandomSelector:
    """The same distractors throughout a conversation, so that its worlds keep their caches."""

    def select(self, request: ReplyRequest, count: int) -> list[Facts]:
        own = {tuple(words(fact)) for fact in request.character.facts}
        shuffled = random.Random(request.conversation).sample(bundled_personas(), len(bundled_personas()))
        strangers = (facts for facts in shuffled if own.isdisjoint(tuple(words(fact)) for fact in facts))
        return list(islice(strangers, count))


@cache
def bundled_personas() -> list[Facts]:
    personas = json.loads(PERSONAS.read_bytes())
    return [tuple(full_stop(sentence_case(fact)) for fact in facts) for facts in personas]
