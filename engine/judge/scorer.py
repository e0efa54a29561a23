"""C, UE and contradiction for finished replies."""

from collections.abc import Sequence
from itertools import islice

from engine.api import Score, ScoreRequest
from engine.judge.conflicts import Case, ConflictFinder, Source, case_of, sources_of
from engine.judge.nli import CONTRADICTION, Nli, polarity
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
    def __init__(self, judge: ConflictFinder, general: Nli, second: ConflictFinder) -> None:
        self._judge = judge
        self._general = general
        self._second = second

    def score(self, requests: Sequence[ScoreRequest]) -> list[Score]:
        cases = [case_of(request.facts, request.history, request.reply) for request in requests]
        on_facts = [
            Case(sources_of(request.facts), case.statements) for request, case in zip(requests, cases, strict=True)
        ]
        columns = zip(
            cases,
            self._judge.worst(cases),
            self._second.worst(on_facts),
            consistency(self._judge, on_facts),
            utterance_entailment(self._general, requests),
            strict=True,
        )
        scores = []
        for case, conflict, second, c, (ue, ue_pairs) in columns:
            source = conflict.source if self._judge.is_flagged(conflict) else None
            scores.append(
                Score(
                    c=c,
                    ue=ue,
                    ue_pairs=ue_pairs,
                    contradiction=conflict.probability,
                    flagged=source is not None,
                    against=self._sentence(source, case) if source else None,
                    against_fact=bool(source and source.is_fact),
                    second_against=second.source.shown if second.source and self._second.is_flagged(second) else None,
                )
            )
        return scores

    def _sentence(self, source: Source, case: Case) -> str:
        """An earlier turn is read whole. This names the sentence in it that conflicts most."""
        parts = sentences(source.shown)
        if source.is_fact or len(parts) == 1:
            return source.shown
        pairs = [(part, statement) for part in parts for statement in case.statements]
        return pairs[int(self._judge.gated(pairs)[:, CONTRADICTION].argmax())][0]
