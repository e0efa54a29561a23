"""What a turn leaves behind: what the user told of themselves, and lasting things that the character made up."""

import re
from collections.abc import Iterable

from engine.api import Memory, ReplyRequest
from engine.reader.embedder import Embedder
from engine.reader.guard import Guard, read_alone
from engine.reader.page import Bounds
from engine.reader.reader import Reader, Reading
from engine.text import standalone_sentences, without_actions

MEMORY_WORDS = range(2, 61)
MEMORIES_PER_TURN = 4
# Cosines: two sentences say the same thing, or speak of the same thing.
SAME, SAME_SUBJECT = 0.8, 0.45


def told_by_user(request: ReplyRequest, readings: Iterable[Reading]) -> list[Memory]:
    known = {memory.text for memory in request.memories if memory.about == request.sender}
    readings = list(readings)
    # With the marks that it stands within, so that the middle of an action still reads as one.
    whole = standalone_sentences("\n".join(one.sentence for one in readings))
    told = (text for text, one in zip(whole, readings, strict=False) if "lasting" in one.kinds)
    new = [text for text in _spoken(told) if text not in known]
    return [Memory(text, request.sender, request.history[-1].author) for text in new[-MEMORIES_PER_TURN:]]


def corrected_by(new: Iterable[Memory], request: ReplyRequest, reader: Reader, embedder: Embedder) -> list[Memory]:
    """The sender's older memories that the new ones go against."""
    known = [memory for memory in request.memories if memory.about == request.sender]
    texts, broken = [memory.text for memory in known], set()
    for memory in new:
        if near := tuple(texts[index] for index, _ in embedder.nearest(memory.text, texts, 3, SAME_SUBJECT)):
            broken.add(read_alone(reader, Bounds(memory.name, said=near), memory.text).against)
    return [memory for memory in known if memory.text in broken]


def made_up(request: ReplyRequest, readings: Iterable[Reading], embedder: Embedder, guard: Guard) -> list[Memory]:
    """Leaves out whatever may be a slip, is known already, or echoes a user."""
    known = [*request.character.facts, *(memory.text for memory in request.memories if not memory.about)]
    lasting = _spoken(one.sentence for one in readings if one.kinds == {"lasting"} and not one.is_doubtful)
    new = [text for text in lasting if not (embedder.nearest(text, known, 1, SAME) or guard.is_an_echo(text))]
    return [Memory(text) for text in new[:MEMORIES_PER_TURN]]


def _spoken(said: Iterable[str]) -> list[str]:
    """What is acted out is no memory."""
    texts = (re.sub(r'^["“]([^"“”]*)["”]$', r"\1", without_actions(one)) for one in said)
    return list(dict.fromkeys(" ".join(text.split()) for text in texts if len(text.split()) in MEMORY_WORDS))
