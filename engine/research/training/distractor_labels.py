"""Labels training contexts with the distractor that best helps S1 rank the true reply."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from engine.api import Turn
from engine.reader.embedder import Embedder, closest
from engine.research.evaluation.corpora import Dialogue
from engine.research.evaluation.items import Item, dialogue_items
from engine.research.evaluation.methods import RANKING_ALPHA, RANKING_BETA
from engine.research.lone_speaker import LoneSpeaker
from engine.research.ranking import Candidates
from engine.s1.distractors.bundled import bundled_personas, strangers
from engine.s1.distractors.selectors import OWN_WORLDS, Choice

HISTORY_TURNS = 1
WRONG_REPLIES = 3
TURNS_READ_PER_CONTEXT = 8
# The cosine from which a reply counts as being about one of its speaker's facts. No distractor helps with the others.
ON_A_FACT = 0.5


@dataclass(frozen=True)
class Trial:
    item: Item  # its first candidate is the true reply
    history: tuple[Turn, ...]
    distractors: tuple[int, ...]  # among `choices()`


def trials(dialogues: Sequence[Dialogue], embedder: Embedder, count: int, width: int, seed: int) -> Iterator[Trial]:
    """The corpus has no contradicting candidates, so the wrong ones are what other personas said on the same subject.

    Half of the `width` distractors have a fact on that subject too, and half are drawn at random.
    """
    items = list(islice(dialogue_items(dialogues, seed, candidates=1), count * TURNS_READ_PER_CONTEXT))
    said = embedder.embed([item.candidates[0] for item in items])
    personas, rng = bundled_personas(), random.Random(seed)
    embedder.embed([fact for facts in (*personas, *(item.facts for item in items)) for fact in facts])  # in bulk
    their_facts = [embedder.embed(facts) for facts in personas]
    on_a_fact = (
        (item, reply)
        for item, reply in zip(items, said, strict=True)
        if item.facts and (embedder.embed(item.facts) @ reply).max() >= ON_A_FACT
    )
    for item, reply in islice(on_a_fact, count):
        alike = (items[index] for index, _ in closest(said @ reply))
        wrong = (one.candidates[0] for one in alike if set(one.facts).isdisjoint(item.facts))
        closeness = np.array([(facts @ reply).max() for facts in their_facts])
        allowed = list(strangers(item.facts, (personas[index] for index, _ in closest(closeness))))
        chosen = [*allowed[: width // 2], *rng.sample(allowed[width // 2 :], width - width // 2)]
        candidates = (item.candidates[0], *islice(wrong, WRONG_REPLIES))
        shortened = replace(item, candidates=candidates, history=item.history[-HISTORY_TURNS:])
        yield Trial(shortened, item.history, tuple(map(personas.index, chosen)))


def with_own_worlds(trial: Trial) -> Trial:
    return replace(trial, distractors=(*trial.distractors, *map(choices().index, OWN_WORLDS)))


def choices() -> list[Choice]:
    return [*bundled_personas(), *OWN_WORLDS]


def best_distractor(trial: Trial, lone: LoneSpeaker) -> int:
    """By the true reply's lead over the best wrong one, which breaks the ties that Hits@1 alone would leave."""
    candidates, own = Candidates(lone.speaker, trial.item.candidates, trial.item.seed), trial.item.context()

    def lead(distractor: int) -> float:
        truth, *wrong = candidates.scores([own, lone.world(own, choices()[distractor])], RANKING_ALPHA, RANKING_BETA)
        return truth - max(wrong, default=0)

    return max(trial.distractors, key=lead)
