"""C, UE and contradiction for finished replies."""

from collections.abc import Sequence
from itertools import islice

from engine.api import Score, ScoreRequest
from engine.loading.worker import Steps
from engine.reader.judge.conflicts import Case, Conflict, ConflictFinder, Source, case_of, sources_of, worst_of
from engine.reader.judge.large import LargeJudge
from engine.reader.nli import CONTRADICTION, Nli, polarity
from engine.text import sentences

UE_UTTERANCES = 4


def utterance_entailment(general: Nli, requests: Sequence[ScoreRequest]) -> list[tuple[int, int]]:
    """UE (UA-CVAE paper, equation 6) and its number of pairs, for each request."""
    pairs = [[(turn.text, request.reply) for turn in request.history[-UE_UTTERANCES:]] for request in requests]
    signs = iter(polarity(general.probabilities([pair for own in pairs for pair in own])).tolist())
    return [(sum(islice(signs, len(own))), len(own)) for own in pairs]


def consistency(judge: ConflictFinder, cases: Sequence[Case]) -> list[int]:
    """C: the sum over facts of +1, 0 or -1 (self-consciousness paper, section 5.2)."""
    pairs = [[(fact.text, " ".join(case.statements)) for fact in case.sources if case.statements] for case in cases]
    signs = iter(polarity(judge.gated([pair for own in pairs for pair in own])).tolist())
    return [sum(islice(signs, len(own))) for own in pairs]


class Scorer:
    """`second` is a model that the guard does not use. If it is the large judge, it has the last word on flags too."""

    def __init__(self, judge: ConflictFinder, general: Nli, second: ConflictFinder | LargeJudge) -> None:
        self._judge = judge
        self._general = general
        self._second = second

    def steps(self, request: ScoreRequest) -> Steps[Score]:
        case = case_of(request.facts, request.history, request.reply)
        on_facts = Case(sources_of(request.facts), case.statements)
        if isinstance(self._second, LargeJudge):
            conflicts, thresholds = (yield from self._second.conflicts(request)), self._second.thresholds
            second = [one for one in conflicts if one.is_with_a_fact]
        else:
            conflicts, thresholds = (yield from _worst_of_each(self._judge, case)), self._judge.thresholds
            second = yield from _worst_of_each(self._second, on_facts)
        worst = worst_of(conflicts, thresholds)
        broken = worst_of([one for one in second if one.reaches(self._second.thresholds)], thresholds).source
        (c,) = consistency(self._judge, [on_facts])
        yield
        ((ue, ue_pairs),) = utterance_entailment(self._general, [request])
        source = worst.source if worst.reaches(thresholds) else None
        return Score(
            c=c,
            ue=ue,
            ue_pairs=ue_pairs,
            contradiction=worst.probability,
            flagged=source is not None,
            against=self._sentence(source, case) if source else None,
            against_fact=bool(source and source.is_fact),
            second_against=broken.shown if broken else None,
        )

    def _sentence(self, source: Source, case: Case) -> str:
        """An earlier turn is read whole. This names the sentence in it that conflicts most."""
        parts = sentences(source.shown)
        if source.is_fact or len(parts) == 1:
            return source.shown
        pairs = [(part, statement) for part in parts for statement in case.statements]
        return pairs[int(self._judge.gated(pairs)[:, CONTRADICTION].argmax())][0]


def _worst_of_each(finder: ConflictFinder, case: Case) -> Steps[list[Conflict]]:
    conflicts = []
    for statement in case.statements:
        conflicts += finder.worst([Case(case.sources, [statement])])
        yield
    return conflicts
