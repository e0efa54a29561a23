"""`staytrue eval judge`: how far the NLI model behind C and UE can be believed."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy.stats import rankdata
from tqdm import tqdm

from engine.api import Character, ScoreRequest, alternating
from engine.measures import Measure, bootstrapped, share
from engine.reader.judge.conflicts import ConflictFinder, case_of
from engine.reader.nli import LABELS, Nli
from engine.reader.scorer import utterance_entailment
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
    data: DataFolder, judge: ConflictFinder, general: Nli, limit: int | None, seed: int
) -> Iterator[Measure]:
    def some(rows: list[T]) -> list[T]:
        return random.Random(seed).sample(rows, limit) if limit and limit < len(rows) else rows

    def is_flagged(rows: Sequence[Row]) -> list[bool]:
        cases = [case_of(facts, alternating(history), turn) for facts, history, turn in rows]
        return [one.reaches(judge.thresholds) for one in judge.worst(cases)]

    def is_labelled_right(chunk: Sequence[LabelledPair]) -> list[bool]:
        read = judge.nli.probabilities([(pair.premise, pair.hypothesis) for pair in chunk])
        return [LABELS[best] == pair.label for best, pair in zip(read.argmax(axis=1), chunk, strict=True)]

    # Read everything first, so that a missing file is named before minutes of work.
    pairs, grade = some(data.dnli("valid")), some(data.grade())
    honest = some([(one.persona, history, turn) for one in data.convai2("valid") for history, turn in one.own_turns()])
    candidates = some([(row.persona, row.history, turn) for row in data.ranking_set() for turn in row.contradicting])

    yield share("Three-way accuracy on Dialogue NLI", _in_chunks(is_labelled_right, pairs))
    for name, rows in (("People's own turns", honest), ("Contradicting candidates", candidates)):
        yield share(f"{name} flagged", _in_chunks(is_flagged, rows))

    requests = [ScoreRequest(Character("", ()), alternating(row.history), row.reply) for row in grade]
    ue = [total / count for total, count in _in_chunks(lambda chunk: utterance_entailment(general, chunk), requests)]
    yield bootstrapped(
        "UE's rank correlation with people's ratings", spearman, [row.rating for row in grade], ue, seed=seed
    )


def _in_chunks(work: Callable[[Sequence[T]], Iterable[R]], rows: Sequence[T]) -> list[R]:
    starts = tqdm(range(0, len(rows), CHUNK), desc="Judging", leave=False, disable=None)
    return [result for start in starts for result in work(rows[start : start + CHUNK])]
