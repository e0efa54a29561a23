"""The ways to choose distractor personas."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Protocol

from engine.api import Turn
from engine.judge.embedder import Embedder, closest
from engine.s1.distractors.bundled import Facts, bundled_personas, strangers

QUERY_FACTS = 12  # about as many as the embedder reads


class Selector(Protocol):
    def ranked(self, facts: Facts, history: Sequence[Turn]) -> Iterable[Facts]:
        """Personas, best first."""


def select(selector: Selector, facts: Facts, history: Sequence[Turn], conversation: int, count: int) -> list[Facts]:
    """Never the speaker's own persona. Places left open are filled at random, the same way throughout a chat."""
    if not count:
        return []
    shuffled = random.Random(conversation).sample(bundled_personas(), len(bundled_personas()))
    return list(islice(strangers(facts, chain(selector.ranked(facts, history), shuffled)), count))


class RandomSelector:
    def ranked(self, facts: Facts, history: Sequence[Turn]) -> Iterable[Facts]:
        return ()


@dataclass(frozen=True)
class DistanceSelector:
    """By the cosine between whole personas."""

    embedder: Embedder
    nearest: bool

    def __post_init__(self) -> None:
        self.ranked((), ())  # at loading, so that the first reply does not wait for every persona's embedding

    def ranked(self, facts: Facts, history: Sequence[Turn]) -> Iterable[Facts]:
        personas = bundled_personas()
        vectors = self.embedder.embed([" ".join(one[:QUERY_FACTS]) for one in (facts, *personas)])
        cosines = vectors[1:] @ vectors[0]
        return (personas[index] for index, _ in closest(cosines if self.nearest else -cosines))
