"""`staytrue train speaker`: an adapter that teaches a chat model to use its notes and to put a false premise right."""

import random
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from engine.api import Turn
from engine.loading.devices import Placement
from engine.loading.hub import load_model, load_tokenizer
from engine.prompt.chat_prompt import ChatPrompt
from engine.prompt.layouts import TerseLayout
from engine.research.training.loop import Recipe, train_adapter
from engine.research.training.speaker_lessons import Lesson, Lessons
from engine.scene import Scene

DRAWS = 2  # passes over the lessons, each with its own names, notes and histories
LESSONS_PER_BATCH = 6
ROOM_TOKENS = 688
GROUP_SHARE = 0.1
# The lowest layers are left alone, which saves a quarter of the backward pass.
MODULES = r".*layers\.([89]|\d\d)\..*_proj"
UNSCORED = -100


@dataclass(frozen=True)
class Pack:
    """Several lessons behind one copy of the beginning that they share. Branch 0 is that beginning."""

    tokens: list[int]
    positions: list[int]
    branches: list[int]
    targets: list[int]  # the next token where it belongs to a reply


def pack(prompts: list[list[int]], replies: list[list[int]]) -> Pack:
    shared = sum(
        1 for _ in takewhile(lambda column: len(set(column)) == 1, zip(*(one[:-1] for one in prompts), strict=False))
    )
    packed = Pack(prompts[0][:shared], list(range(shared)), [0] * shared, [UNSCORED] * shared)
    for branch, (prompt, reply) in enumerate(zip(prompts, replies, strict=True), start=1):
        tokens = [*prompt[shared:], *reply[:-1]]
        packed.tokens.extend(tokens)
        packed.positions.extend(range(shared, shared + len(tokens)))
        packed.branches.extend([branch] * len(tokens))
        packed.targets.extend([UNSCORED] * (len(tokens) - len(reply)) + reply)
    return packed


def pack_loss(model: Any, packed: Pack) -> torch.Tensor:
    tokens, positions, branches, targets = (
        torch.tensor(values, device=model.device)
        for values in (packed.tokens, packed.positions, packed.branches, packed.targets)
    )
    visible = ((branches[:, None] == branches) | (branches == 0)).tril()
    scored = (targets != UNSCORED).nonzero().squeeze(1)
    output = model(
        input_ids=tokens[None],
        position_ids=positions[None],
        attention_mask=visible[None, None],
        logits_to_keep=scored,
        use_cache=False,
    )
    return torch.nn.functional.cross_entropy(output.logits[0].float(), targets[scored])


def train_speaker(name: str, out: Path, placement: Placement, seed: int, limit: int | None) -> Path:
    rng = random.Random(seed)
    tokenizer = load_tokenizer(name)
    prompt, source = ChatPrompt(tokenizer, ROOM_TOKENS, TerseLayout), Lessons(rng)
    lessons = [lesson for _ in range(DRAWS) for lesson in source.all()]
    rng.shuffle(lessons)
    packs = []
    for in_group in (False, True):
        alike = [lesson for lesson in lessons[:limit] if bool(lesson.author) == in_group]
        for start in range(0, len(alike), LESSONS_PER_BATCH):
            contexts, replies = _scene(alike[start : start + LESSONS_PER_BATCH], source, rng)
            ended = [[*prompt.text.encode(reply), tokenizer.eos_token_id] for reply in replies]
            packs.append(pack([prompt.render(context) for context in contexts], ended))
    rng.shuffle(packs)
    model = load_model(AutoModelForCausalLM, name, placement)
    recipe = Recipe(MODULES, rank=8, learning_rate=8e-4, seed=seed)
    return train_adapter(model, packs, lambda packed: pack_loss(model, packed), recipe, out)


def _scene(lessons: list[Lesson], source: Lessons, rng: random.Random) -> tuple[list[Scene], list[str]]:
    """One character and one history, continued in a different way for each lesson."""
    name, style = source.any_of("names"), source.any_of("styles")
    facts = sorted({lesson.fact for lesson in lessons if lesson.fact})
    rng.shuffle(facts)
    history = [turn for _ in range(rng.choice([0, 0, 1, 1, 3])) for turn in source.chatter()]
    group = bool(lessons[0].author) or rng.random() < GROUP_SHARE
    contexts = [
        Scene(
            name,
            tuple(facts),
            (*history, Turn(lesson.message.replace("{name}", name), author=lesson.author or source.any_of("names"))),
            style,
            group,
            lesson.recalled,
            lesson.notes,
            lesson.correcting,
        )
        for lesson in lessons
    ]
    return contexts, [lesson.reply.replace("{name}", name) for lesson in lessons]
