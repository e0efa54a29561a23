"""`staytrue train speaker`, for a very small model: it learns to use its notes and to put a false premise right."""

import random
from pathlib import Path

from transformers import AutoModelForCausalLM

from engine.api import Turn
from engine.loading.devices import Placement
from engine.loading.hub import load_model, load_tokenizer
from engine.prompt.chat_prompt import ChatPrompt
from engine.prompt.layouts import TerseLayout
from engine.research.training.loop import Recipe, train_adapter
from engine.research.training.packs import Pack, pack_loss
from engine.research.training.terse_lessons import Lesson, Lessons
from engine.scene import Scene

DRAWS = 2  # passes over the lessons, each with its own names, notes and histories
LESSONS_PER_BATCH = 6
ROOM_TOKENS = 688
GROUP_SHARE = 0.1
# The lowest layers are left alone, which saves a quarter of the backward pass.
MODULES = r".*layers\.([89]|\d\d)\..*_proj"


def train_terse_speaker(name: str, out: Path, placement: Placement, seed: int, limit: int | None) -> Path:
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
            packs.append(Pack([prompt.render(context) for context in contexts], ended))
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
