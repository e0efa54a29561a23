"""The papers' test items, in one form for every corpus."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from engine.api import Turn, alternating
from engine.research.evaluation.corpora import SILENCE, Dialogue, RankingInstance
from engine.s1.distractors.bundled import Facts, as_facts
from engine.scene import Scene
from engine.text import sentence_case

HISTORY_TURNS = 5
CANDIDATES = 20


@dataclass(frozen=True)
class Item:
    facts: Facts
    history: tuple[Turn, ...]
    candidates: tuple[str, ...]  # the true reply is first
    seed: int  # for its random distractors and its latent
    entailing: range = range(0)  # positions among the candidates
    contradicting: range = range(0)
    drawn: bool = False  # the file had no candidates

    def context(self) -> Scene:
        return Scene("a person", self.facts, self.history)


def ranking_items(instances: Sequence[RankingInstance], seed: int) -> Iterator[Item]:
    """In a seeded order, so that a smaller sample is the beginning of a larger one."""
    rng = random.Random(seed)
    for one in rng.sample(instances, len(instances)):
        candidates = (one.truth, *one.contradicting, *one.entailing, *one.neutral)
        border = 1 + len(one.contradicting)
        yield Item(
            as_facts(one.persona),
            _history(one.history),
            tuple(map(sentence_case, candidates)),
            rng.getrandbits(32),
            entailing=range(border, border + len(one.entailing)),
            contradicting=range(1, border),
        )


def dialogue_items(
    dialogues: Sequence[Dialogue], seed: int, candidates: int = CANDIDATES, *, opener: bool = False
) -> Iterator[Item]:
    """The persona's turns, or else those of the one who opens, in a seeded order. Each answers some earlier turn."""
    places = [
        (dialogue, position)
        for dialogue in dialogues
        for position in range(2 if opener else 1, len(dialogue.turns), 2)
        if dialogue.turns[position - 1] != SILENCE
    ]
    said = list(dict.fromkeys(dialogue.turns[position] for dialogue, position in places))
    rng = random.Random(seed)
    for dialogue, position in rng.sample(places, len(places)):
        truth, own_seed = dialogue.turns[position], rng.getrandbits(32)
        given = dialogue.candidates.get(position)
        pool = given or random.Random(own_seed).sample(said, min(candidates, len(said)))
        others = [one for one in pool if one != truth][: candidates - 1]
        yield Item(
            as_facts(dialogue.persona),
            _history(dialogue.turns[:position]),
            tuple(map(sentence_case, (truth, *others))),
            own_seed,
            drawn=bool(others) and not given,
        )


def _history(turns: Sequence[str]) -> tuple[Turn, ...]:
    return alternating([sentence_case(turn) for turn in turns if turn != SILENCE][-HISTORY_TURNS:])
