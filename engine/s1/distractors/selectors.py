"""The ways to choose distractors."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Literal, Protocol, get_args

from engine.api import Turn
from engine.reader.embedder import Embedder, closest
from engine.s1.distractors.bundled import Facts, bundled_personas, strangers

QUERY_FACTS = 12  # about as many as the embedder reads

OwnWorld = Literal["rivals", "factless"]  # made from the speaker's own facts
OWN_WORLDS: tuple[OwnWorld, ...] = get_args(OwnWorld)
Choice = Facts | OwnWorld


class Selector(Protocol):
    def ranked(self, facts: Facts, history: Sequence[Turn]) -> Sequence[Choice]:
        """Best first."""


def select(selector: Selector, facts: Facts, history: Sequence[Turn], conversation: int, count: int) -> list[Choice]:
    """An own world if it ranks first, and then personas, though never the speaker's.

    Places left open are filled at random, the same way throughout a chat.
    """
    if not count:
        return []
    ranked = selector.ranked(facts, history)
    own = [one for one in ranked[:1] if isinstance(one, str)]
    shuffled = random.Random(conversation).sample(bundled_personas(), len(bundled_personas()))
    personas = strangers(facts, chain((one for one in ranked if not isinstance(one, str)), shuffled))
    return [*own, *islice(personas, count - len(own))]


@dataclass(frozen=True)
class FixedSelector:
    choices: tuple[Choice, ...] = ()

    def ranked(self, facts: Facts, history: Sequence[Turn]) -> Sequence[Choice]:
        return self.choices


@dataclass(frozen=True)
class DistanceSelector:
    """By the cosine between whole personas."""

    embedder: Embedder
    nearest: bool

    def __post_init__(self) -> None:
        self.ranked((), ())  # at loading, so that the first reply does not wait for every persona's embedding

    def ranked(self, facts: Facts, history: Sequence[Turn]) -> Sequence[Choice]:
        personas = bundled_personas()
        vectors = self.embedder.embed([" ".join(one[:QUERY_FACTS]) for one in (facts, *personas)])
        cosines = vectors[1:] @ vectors[0]
        return [personas[index] for index, _ in closest(cosines if self.nearest else -cosines)]
