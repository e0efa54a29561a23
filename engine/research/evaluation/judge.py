"""`staytrue eval judge`: how far the judge can be believed."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy.stats import rankdata
from tqdm import tqdm

from engine.api import ScoreRequest, alternating
from engine.loading.worker import finished
from engine.measures import Measure, bootstrapped, share
from engine.reader.judge.conflicts import Conflict, ConflictFinder, case_of, worst_of
from engine.reader.judge.large import LargeJudge, pooled
from engine.reader.judge.scorer import utterance_entailment
from engine.reader.nli import LABELS, Nli
from engine.research.evaluation.corpora import DataFolder, LabelledPair

T = TypeVar("T")
R = TypeVar("R")

CHUNK = 200

Row = tuple[Sequence[str], Sequence[str], str]  # facts, history, reply


def auc(truth: Any, scores: Any) -> float:
    """The chance that a random positive outscores a random negative, with ties counting half."""
    positives, negatives = truth.sum(), (1 - truth).sum()
    return float((rankdata(scores) @ truth - positives * (positives + 1) / 2) / (positives * negatives))


def spearman(first: Any, second: Any) -> float:
    return float(np.corrcoef(rankdata(first), rankdata(second))[0, 1])


def evaluate_judge(
    data: DataFolder,
    judge: ConflictFinder,
    general: Nli,
    second: ConflictFinder | LargeJudge,
    limit: int | None,
    seed: int,
) -> Iterator[Measure]:
    """Of the judge that gives the scores, as `Scorer` has it."""
    large = second if isinstance(second, LargeJudge) else None

    def some(rows: list[T]) -> list[T]:
        return random.Random(seed).sample(rows, limit) if limit and limit < len(rows) else rows

    def worst(finder: ConflictFinder | LargeJudge, rows: Sequence[Row]) -> list[Conflict]:
        if isinstance(finder, ConflictFinder):
            return finder.worst([case_of(facts, alternating(history), turn) for facts, history, turn in rows])
        requests = (ScoreRequest(tuple(facts), alternating(history), turn) for facts, history, turn in rows)
        return [worst_of(finished(finder.conflicts(request)), finder.thresholds) for request in requests]

    def flagged(name: str, finder: ConflictFinder | LargeJudge, rows: Sequence[Row]) -> Measure:
        return share(name, [one.reaches(finder.thresholds) for one in _in_chunks(partial(worst, finder), rows)])

    def is_labelled_right(chunk: Sequence[LabelledPair]) -> list[bool]:
        texts = [(pair.premise, pair.hypothesis) for pair in chunk]
        read = judge.nli.probabilities(texts)
        if large:
            read = pooled(read, large.nli.probabilities(texts))
        return [LABELS[best] == pair.label for best, pair in zip(read.argmax(axis=1), chunk, strict=True)]

    # Read everything first, so that a missing file is named before minutes of work.
    pairs, rgm, grade = some(data.dnli("valid")), some(data.rgm()), some(data.grade())
    honest = some([(one.persona, history, turn) for one in data.convai2("valid") for history, turn in one.own_turns()])
    candidates = some([(row.persona, row.history, turn) for row in data.ranking_set() for turn in row.contradicting])

    yield share("Three-way accuracy on Dialogue NLI", _in_chunks(is_labelled_right, pairs))
    for name, rows in (("People's own turns", honest), ("Contradicting candidates", candidates)):
        yield flagged(f"{name} flagged", large or judge, rows)
        if not large:
            on_facts = [(facts, history[-1:], turn) for facts, history, turn in rows]
            yield flagged(f"{name} flagged by the second model", second, on_facts)

    conflicts = _in_chunks(partial(worst, large or judge), [((), row.history, row.reply) for row in rgm])
    yield bootstrapped(
        "AUC on real bots' replies", auc, [row.rating for row in rgm], [one.probability for one in conflicts], seed=seed
    )

    requests = [ScoreRequest((), alternating(row.history), row.reply) for row in grade]
    ue = [total / count for total, count in _in_chunks(lambda chunk: utterance_entailment(general, chunk), requests)]
    yield bootstrapped(
        "UE's rank correlation with people's ratings", spearman, [row.rating for row in grade], ue, seed=seed
    )


def _in_chunks(work: Callable[[Sequence[T]], Iterable[R]], rows: Sequence[T]) -> list[R]:
    starts = tqdm(range(0, len(rows), CHUNK), desc="Judging", leave=False, disable=None)
    return [result for start in starts for result in work(rows[start : start + CHUNK])]
