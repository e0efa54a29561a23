"""The judge for scores, which have time that the guard lacks: a large model reads what the small ones doubt."""

from dataclasses import replace
from heapq import nlargest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.api import ScoreRequest
from engine.loading.devices import Placement
from engine.loading.worker import Steps
from engine.reader.claims import FIRST_PERSON
from engine.reader.judge.conflicts import Case, Conflict, ConflictFinder, Source, case_of, unless_restated
from engine.reader.judge.premise import Premise, premise_of
from engine.reader.judge.version import ADAPTER_FILE, Thresholds, large_model
from engine.reader.nli import CONTRADICTION, Nli, Pair
from engine.reader.reader import AGAINST, Reader, pair_of
from engine.text import sentences, standalone_sentences

DOUBT = 0.03  # below this probability of a conflict, a small model's word stands
SUSPECTS = 3  # of each kind in a reply, so that a long one costs no more than a few readings
SENTENCES, FACTS_PER_SENTENCE = 12, 3
LARGE_WEIGHT = 0.6  # of the two models' log-odds
PREMISE_ODDS = 4  # a slip is this much likelier against a fact that the message took to be false
EXCUSED = 0.5  # under any threshold; it scales a conflict with a passing remark, or with a fact that the reply defends
_CERTAIN = 1e-4

Suspect = tuple[Conflict, Pair]


class LargeJudge:
    def __init__(self, judge: ConflictFinder, reader: Reader, nli: Nli, thresholds: Thresholds) -> None:
        self._judge, self._reader, self.nli, self.thresholds = judge, reader, nli, thresholds

    @classmethod
    def load(cls, folder: Path, judge: ConflictFinder, reader: Reader, placement: Placement) -> "LargeJudge":
        nli = Nli(large_model(folder), placement, folder / ADAPTER_FILE)
        return cls(judge, reader, nli, Thresholds.load(folder))

    def conflicts(self, request: ScoreRequest) -> Steps[list[Conflict]]:
        """The likeliest few."""
        asked, reply = request.history[-1].text if request.history else "", request.reply
        premise = premise_of(self._reader, asked, request.facts)
        yield
        kinds = [(yield from self._statements(request)), (yield from self._sentences(request, asked, premise))]
        if premise and premise.is_passed_over(reply):
            pair = pair_of(premise.facts[0], premise.sentence, None)
            kinds.append([(Conflict(premise.chance, _fact(pair[0])), pair)])
        conflicts = []
        for conflict, pair in (one for kind in kinds for one in nlargest(SUSPECTS, kind, lambda s: s[0].probability)):
            chance = conflict.probability
            if chance >= DOUBT:
                chance = self._second_reading(chance, pair)
                yield
            if premise and conflict.source == _fact(premise.facts[0]):
                chance = chance * EXCUSED if premise.is_put_right(reply) else _times(chance, PREMISE_ODDS)
            elif chance > EXCUSED and not conflict.is_with_a_fact and not self._binds(*pair):
                chance *= EXCUSED
            conflicts.append(replace(conflict, probability=chance))
        return conflicts

    def _second_reading(self, chance: float, pair: Pair) -> float:
        large = self.nli.probabilities([pair])[0, CONTRADICTION]
        return float(pooled(np.array([chance, 1 - chance]), np.array([large, 1 - large]))[0])

    def _binds(self, earlier: str, statement: str) -> bool:
        """Whether what conflicts in an earlier turn is something lasting that the character said of itself."""
        parts = sentences(earlier)
        blamed = parts[int(self._judge.gated([(part, statement) for part in parts])[:, CONTRADICTION].argmax())]
        return bool(FIRST_PERSON.search(blamed)) and self._reader.is_lasting(blamed)

    def _statements(self, request: ScoreRequest) -> Steps[list[Suspect]]:
        """What the reply asserts, against the facts and its earlier turns."""
        case, suspects = case_of(request.facts, request.history, request.reply), list[Suspect]()
        for statement in case.statements:
            readings = unless_restated(self._judge.readings([Case(case.sources, [statement])])[0][0])
            suspects += [(one, (one.source.text, statement)) for one in readings if one.source]
            yield
        return suspects

    def _sentences(self, request: ScoreRequest, asked: str, premise: Premise | None) -> Steps[list[Suspect]]:
        """Each as it was written, beside the message, for slips in an action or in going along with a premise.

        Beside a false premise, both models find conflicts with any fact, so only its own is read.
        """
        facts, suspects = premise.facts[:1] if premise else request.facts, list[Suspect]()
        for sentence in standalone_sentences(request.reply)[:SENTENCES] if facts else ():
            nearest = self._reader.embedder.nearest(f"{asked} {sentence}", facts, FACTS_PER_SENTENCE)
            pairs = [pair_of(facts[index], sentence, asked) for index, _ in nearest]
            chances = self._reader.probabilities(pairs)[:, AGAINST].tolist()
            suspects += [
                (Conflict(chance, _fact(pair[0]), cosine), pair)
                for pair, chance, (_, cosine) in zip(pairs, chances, nearest, strict=True)
            ]
            yield
        return suspects


def _fact(text: str) -> Source:
    return Source(text, text, is_fact=True)


def _times(chance: float, odds: float) -> float:
    return chance * odds / (chance * odds + 1 - chance)


def pooled(small: NDArray[np.floating], large: NDArray[np.floating]) -> NDArray[np.floating]:
    """Of two models' probabilities over the last axis: their weighted geometric mean."""
    mean = small.clip(_CERTAIN, 1 - _CERTAIN) ** (1 - LARGE_WEIGHT) * large.clip(_CERTAIN, 1 - _CERTAIN) ** LARGE_WEIGHT
    return np.asarray(mean / mean.sum(axis=-1, keepdims=True))
