"""A small model says a sentence again, and once it has, it does so in every reply."""

from collections.abc import Sequence

from engine.checks.check import Fault, Heard, Passage
from engine.text import is_laid_out, is_repeat, own_sentences

COPIED_TURNS = 12  # among castmates it copies others' lines too


def repeat(passage: Passage, said: Sequence[Passage], heard: Heard) -> Fault | None:
    request = heard.request
    if is_laid_out(passage.text):  # a step of a recipe, or a line of code, may be needed again
        return None
    turns = [turn for turn in request.history if turn.own]
    turns += request.history[-COPIED_TURNS:] if request.castmates else ()
    so_far = request.begun + "".join(one.text for one in said)
    is_verse = "\n" in so_far + passage.text  # which may say its own lines again
    before = own_sentences([*(turn.text for turn in turns), "" if is_verse else so_far])
    return Fault("repeat", mild=True) if is_repeat(passage.sentence, before) else None
