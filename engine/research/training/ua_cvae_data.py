"""Which dialogues and examples a UA-CVAE run reads."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from engine.api import Turn, alternating
from engine.errors import EngineError
from engine.research.evaluation.corpora import SILENCE, Dialogue
from engine.speakers.cvae.layout import OWN, Layout
from engine.speakers.cvae.network import Example

HELD_OUT_SHARE = 0.02
DIALOGUE_TOKENS = 512


@dataclass(frozen=True)
class Split:
    """All of it is training data. The corpus's own validation set is kept for evaluation."""

    held_out: list[Dialogue]
    warm_up: list[Dialogue]
    rest: list[Dialogue]


def split_dialogues(dialogues: Sequence[Dialogue], warm_up: int, seed: int) -> Split:
    usable = [one for one in dialogues if len(one.turns) > 1]
    if len(usable) < 2:
        raise EngineError(f"Training needs two dialogues or more, and the corpus has {len(usable)}.")
    random.Random(seed).shuffle(usable)
    held = max(1, int(HELD_OUT_SHARE * len(usable)))
    return Split(usable[:held], usable[held : held + warm_up], usable[held + warm_up :])


def whole(dialogue: Dialogue, layout: Layout) -> Example:
    """Every turn of both speakers as the target, behind one copy of the condition."""
    turns = [Turn(text, own=bool(position % 2)) for position, text in enumerate(dialogue.turns) if text != SILENCE]
    mark, *rest = layout.turns(turns)
    return Example([*layout.condition(dialogue.persona), mark], [*rest, layout.end][:DIALOGUE_TOKENS])


def replies(dialogues: Sequence[Dialogue], layout: Layout, limit: int | None) -> list[Example]:
    """One example for each turn of the persona's, behind the last few turns."""
    turns = [(dialogue.persona, *turn) for dialogue in dialogues for turn in dialogue.own_turns()]
    return [
        Example(layout.prompt(facts, alternating(history)), layout.reply(reply))
        for facts, history, reply in turns[:limit]
    ]


def replies_by_dialogue(dialogues: Sequence[Dialogue], layout: Layout, limit: int | None) -> list[list[Example]]:
    """Each turn of the persona's, behind all of its dialogue so far."""
    batches, count = [], 0
    for dialogue in dialogues:
        read = whole(dialogue, layout)
        ids = [*read.ids, OWN]
        marks = [place for place, token in enumerate(ids) if token < 0]
        examples = [
            Example(ids[: mark + 1], [*ids[mark + 1 : end], layout.end])
            for mark, end in pairwise(marks)
            if ids[mark] == OWN
        ]
        batches.append(examples[: None if limit is None else limit - count])
        if (count := count + len(batches[-1])) == limit:
            break
    return batches
