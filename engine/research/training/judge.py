"""`staytrue train judge`: the adapter, then its thresholds."""

import logging
import math
import random
from pathlib import Path

import numpy as np
import torch

from engine.api import alternating
from engine.loading.adapters import merge_adapter, stack_adapters
from engine.loading.devices import Placement
from engine.reader.embedder import Embedder
from engine.reader.judge.conflicts import Conflict, ConflictFinder, case_of, unless_restated
from engine.reader.judge.version import ADAPTER_FILE, Thresholds
from engine.reader.nli import GENERAL_MODEL, LABELS, Nli
from engine.research.evaluation.corpora import DataFolder, LabelledPair
from engine.research.training.judge_lessons import lesson_pairs
from engine.research.training.judge_pairs import CONSISTENT, JudgeData, split, training_pairs
from engine.research.training.loop import Recipe, batched_by_length, train_adapter

log = logging.getLogger(__name__)

GATES = (0.1, 0.15, 0.2, 0.25)
# Shares of honest turns that may be flagged. The persona is what the owner wrote, so it gets most of the allowance.
HONEST_FLAGGED_ON_FACTS = 0.0325
HONEST_FLAGGED_ON_TURNS = 0.01
BATCH_PAIRS = 32
REPLAYED_PAIRS = 4000
MODULES = r".*(query_proj|key_proj|value_proj|dense|classifier)"
ALLOWED = {label: [other == label for other in LABELS] for label in LABELS} | {CONSISTENT: [True, True, False]}


def pair_loss(logits: torch.Tensor, labels: list[str]) -> torch.Tensor:
    """Cross-entropy over the set of labels that each pair allows."""
    allowed = torch.tensor([ALLOWED[label] for label in labels], device=logits.device)
    return -logits.log_softmax(dim=-1).masked_fill(~allowed, -torch.inf).logsumexp(dim=-1).mean()


def train_judge(data: DataFolder, out: Path, placement: Placement, seed: int, limit: int | None) -> None:
    """A long stage on the public data, then a short one that adds the lessons."""
    rng, embedder = random.Random(seed), Embedder(placement)
    training, held_out = split(data)
    if limit:
        training, held_out = training.first(limit), held_out.first(limit)
    public = training_pairs(training, embedder, rng)
    first = train_stage(
        Nli(GENERAL_MODEL, placement), public, limit, Recipe(MODULES, 16, 6e-4, seed), out / "first", rng
    )
    mixed = [*lesson_pairs(embedder, rng), *training.dnli, *rng.sample(public, min(REPLAYED_PAIRS, len(public)))]
    merged = Nli(GENERAL_MODEL, placement)
    merge_adapter(merged.model, first)
    second = train_stage(merged, mixed, limit, Recipe(MODULES, 16, 3e-4, seed), out / "second", rng)
    stack_adapters([first, second], out / ADAPTER_FILE)
    log.info("Setting the thresholds on the held-out part.")
    trained = ConflictFinder(
        embedder, Nli(GENERAL_MODEL, placement).adapted(out / ADAPTER_FILE), Thresholds(min(GATES), 1, 1)
    )
    calibrate(trained, held_out).save(out)


def train_stage(
    nli: Nli,
    pairs: list[LabelledPair],
    limit: int | None,
    recipe: Recipe,
    out: Path,
    rng: random.Random,
    size: int = BATCH_PAIRS,
) -> Path:
    def loss(batch: list[LabelledPair]) -> torch.Tensor:
        logits = nli.logits([(pair.premise, pair.hypothesis) for pair in batch])
        return pair_loss(logits, [pair.label for pair in batch])

    batches = batched_by_length(pairs, size, lambda pair: len(f"{pair.premise} {pair.hypothesis}".split()), rng)
    return train_adapter(nli.model, batches[: limit and math.ceil(limit / size)], loss, recipe, out)


def calibrate(finder: ConflictFinder, held_out: JudgeData) -> Thresholds:
    """The gate and thresholds that catch most held-out contradictions, while few honest turns are flagged."""
    honest = [
        case_of(dialogue.persona, alternating(history), turn)
        for dialogue in held_out.dialogues
        for history, turn in dialogue.own_turns()
    ]
    dnli = [case_of([pair.hypothesis], (), pair.premise) for pair in held_out.dnli if pair.label == "contradiction"]
    decode = [case_of((), alternating([pair.premise, ""]), pair.hypothesis) for pair in held_out.decode[: len(dnli)]]
    readings = [finder.readings(cases) for cases in (honest, dnli + decode)]

    def outcome(gate: float) -> tuple[float, Thresholds]:
        caught, limits = np.zeros(len(dnli + decode), bool), []
        for on_facts, allowed in ((True, HONEST_FLAGGED_ON_FACTS), (False, HONEST_FLAGGED_ON_TURNS)):
            honest_scores, scores = (np.array([_highest(case, gate, on_facts) for case in part]) for part in readings)
            limits.append(round(max(0.5, float(np.quantile(honest_scores, 1 - allowed))), 3))
            caught |= scores >= limits[-1]
        return float(caught.mean()), Thresholds(gate, *limits)

    caught, thresholds = max(map(outcome, GATES), key=lambda pair: pair[0])
    log.info("%s catch %.0f%% of %d held-out contradictions.", thresholds, 100 * caught, len(dnli + decode))
    return thresholds


def _highest(case: list[list[Conflict]], gate: float, on_facts: bool) -> float:
    read = (one for row in case for one in unless_restated(row) if one.relevance >= gate)
    return max((one.probability for one in read if one.source and one.source.is_fact == on_facts), default=0.0)
