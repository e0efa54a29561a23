"""`staytrue train judge --large`: an adapter for the top of a large model, then the thresholds."""

import logging
import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from engine.api import ScoreRequest, Turn, alternating
from engine.loading.worker import finished
from engine.reader.embedder import Embedder
from engine.reader.judge.conflicts import case_of
from engine.reader.judge.large import LargeJudge
from engine.reader.judge.version import ADAPTER_FILE, MODEL_FILE, Thresholds
from engine.reader.models import Models
from engine.reader.nli import Nli
from engine.reader.reader import pair_of
from engine.research.evaluation.corpora import DataFolder, LabelledPair
from engine.research.labelled_lines import Line, labelled_lines
from engine.research.training.judge import train_stage
from engine.research.training.judge_lessons import CONTRADICTION, lesson_pairs
from engine.research.training.judge_pairs import CONSISTENT, JudgeData, split, training_pairs
from engine.research.training.lesson_files import LESSONS
from engine.research.training.loop import Recipe

log = logging.getLogger(__name__)

# It reads ten times slower than the small judge, so it is shown less, and only its last layers learn.
ONE_IN, DIALOGUES, LESSON_PAIRS, LESSON_LINES = 16, 250, 350, 1100
TAUGHT_SHARE, BATCH_PAIRS = 1 / 4, 12
CALIBRATION_TURNS = 600
HONEST_FLAGGED_ON_FACTS, HONEST_FLAGGED_ON_TURNS = 0.02, 0.005


def train_large_judge(data: DataFolder, out: Path, base: str, models: Models, seed: int, limit: int | None) -> None:
    rng = random.Random(seed)
    training, held_out = split(data)
    if limit:
        training, held_out = training.first(limit), held_out.first(limit)
    nli = Nli(base, models.placement)
    layers = nli.model.config.num_hidden_layers
    taught = "|".join(map(str, range(int(layers * (1 - TAUGHT_SHARE)), layers)))
    modules = rf".*\.layer\.({taught})\..*(query_proj|value_proj|dense)|pooler\.dense|classifier"
    pairs = _pairs(training, models.embedder, rng, limit)
    train_stage(nli, pairs, limit, Recipe(modules, 16, 4e-4, seed), out, rng, BATCH_PAIRS)
    del nli
    (out / MODEL_FILE).write_text(f"{base}\n", encoding="utf-8")
    log.info("Setting the thresholds on the held-out part.")
    tuned = Nli(base, models.placement, out / ADAPTER_FILE)
    _calibrate(LargeJudge(models.judge, models.reader, tuned, models.judge.thresholds), held_out, rng).save(out)


def _pairs(public: JudgeData, embedder: Embedder, rng: random.Random, limit: int | None) -> list[LabelledPair]:
    lessons = [line for file in sorted((LESSONS / "reading").iterdir()) for line in _replies(file)]
    drafts = _replies(LESSONS / "drafts.txt")[:limit]
    lines = [*rng.sample(lessons, min(LESSON_LINES, limit or LESSON_LINES)), *drafts]
    return [
        *training_pairs(replace(public, dialogues=public.dialogues[:DIALOGUES]), embedder, rng, ONE_IN),
        *([] if limit else rng.sample(lesson_pairs(embedder, rng), LESSON_PAIRS)),
        *(_beside_its_message(line, embedder) for line in lines),
        *(pair for line in drafts[::2] for pair in _as_statements(line, embedder)),
    ]


def _replies(file: Path) -> list[Line]:
    return [line for line in labelled_lines(file) if line.asked is not None]


def _beside_its_message(line: Line, embedder: Embedder) -> LabelledPair:
    """With a fact that it breaks, or else the nearest, since that is the hardest to let pass."""
    ((nearest, _),) = embedder.nearest(f"{line.asked} {line.text}", line.facts, 1)
    pair = pair_of(next(iter(line.against), line.facts[nearest]), line.text, line.asked)
    return LabelledPair(*pair, CONTRADICTION if line.against else CONSISTENT)


def _as_statements(line: Line, embedder: Embedder) -> Iterator[LabelledPair]:
    """Only true ones, since a slip may not show without its message."""
    for statement in () if line.against else case_of((), [Turn(line.asked or "")], line.text).statements:
        ((nearest, _),) = embedder.nearest(statement, line.facts, 1)
        yield LabelledPair(line.facts[nearest], statement, CONSISTENT)


def _calibrate(judge: LargeJudge, held_out: JudgeData, rng: random.Random) -> Thresholds:
    """The lowest thresholds that flag few of people's own turns."""
    turns = [
        ScoreRequest(tuple(dialogue.persona), alternating(history), turn)
        for dialogue in held_out.dialogues
        for history, turn in dialogue.own_turns()
    ]
    turns = rng.sample(turns, min(CALIBRATION_TURNS, len(turns)))
    found = [finished(judge.conflicts(turn)) for turn in tqdm(turns, "Judging", mininterval=2)]

    def threshold(on_facts: bool, allowed: float) -> float:
        chances = [max((one.probability for one in own if one.is_with_a_fact == on_facts), default=0) for own in found]
        return round(max(0.5, float(np.quantile(chances, 1 - allowed))), 3)

    fact, earlier = threshold(True, HONEST_FLAGGED_ON_FACTS), threshold(False, HONEST_FLAGGED_ON_TURNS)
    return replace(judge.thresholds, fact=fact, earlier=earlier)
