"""The judge for scores, which have time that the guard lacks: a large model reads what the small ones doubt."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.api import ScoreRequest
from engine.judge.conflicts import Case, Conflict, ConflictFinder, Source, case_of, unless_restated
from engine.judge.nli import CONTRADICTION, Nli, Pair
from engine.judge.version import ADAPTER_FILE, Thresholds, large_model
from engine.loading.devices import Placement
from engine.loading.worker import Steps
from engine.reading.reader import AGAINST, Reader, pair_of
from engine.text import standalone_sentences

DOUBT = 0.03  # below this probability of a conflict, a small model's word stands
SUSPECTS = 3  # of each kind in a reply, so that a long one costs no more than a few readings
SENTENCES, FACTS_PER_SENTENCE = 12, 3
LARGE_WEIGHT = 0.6  # of the two models' log-odds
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
        conflicts = []
        for suspects in ((yield from self._statements(request)), (yield from self._sentences(request))):
            for conflict, pair in sorted(suspects, key=lambda one: -one[0].probability)[:SUSPECTS]:
                chance = conflict.probability
                if chance >= DOUBT:
                    both = np.array([chance, self.nli.probabilities([pair])[0, CONTRADICTION]])
                    chance = float(pooled(*np.stack([both, 1 - both], axis=-1))[0])
                    yield
                conflicts.append(Conflict(chance, conflict.source, conflict.relevance))
        return conflicts

    def _statements(self, request: ScoreRequest) -> Steps[list[Suspect]]:
        """What the reply asserts, against the facts and its earlier turns."""
        case, suspects = case_of(request.facts, request.history, request.reply), list[Suspect]()
        for statement in case.statements:
            readings = unless_restated(self._judge.readings([Case(case.sources, [statement])])[0][0])
            suspects += [(one, (one.source.text, statement)) for one in readings if one.source]
            yield
        return suspects

    def _sentences(self, request: ScoreRequest) -> Steps[list[Suspect]]:
        """Each as it was written, beside the message, for slips in an action or in going along with a premise."""
        asked, suspects = request.history[-1].text if request.history else "", list[Suspect]()
        for sentence in standalone_sentences(request.reply)[:SENTENCES] if request.facts else ():
            nearest = self._reader.embedder.nearest(f"{asked} {sentence}", request.facts, FACTS_PER_SENTENCE)
            pairs = [pair_of(request.facts[index], sentence, asked) for index, _ in nearest]
            chances = self._reader.probabilities(pairs)[:, AGAINST].tolist()
            suspects += [
                (Conflict(chance, Source(pair[0], pair[0], is_fact=True), cosine), pair)
                for pair, chance, (_, cosine) in zip(pairs, chances, nearest, strict=True)
            ]
            yield
        return suspects


def pooled(small: NDArray[np.floating], large: NDArray[np.floating]) -> NDArray[np.floating]:
    """Of two models' probabilities over the last axis: their weighted geometric mean."""
    mean = small.clip(_CERTAIN, 1 - _CERTAIN) ** (1 - LARGE_WEIGHT) * large.clip(_CERTAIN, 1 - _CERTAIN) ** LARGE_WEIGHT
    return np.asarray(mean / mean.sum(axis=-1, keepdims=True))
