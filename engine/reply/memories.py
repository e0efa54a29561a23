"""What a turn leaves behind: what the user told of themselves, and lasting things that the character made up."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from engine.api import Memory, ReplyRequest, Turn
from engine.reader.guard import Guard
from engine.reader.reader import OPEN_QUESTION, Reader, Reading
from engine.text import without_actions

MEMORY_WORDS = range(2, 61)
MEMORIES_PER_TURN = 4
UNANSWERED_TURNS = 4
# Cosines: two sentences say the same thing, or speak of the same thing.
SAME, SAME_SUBJECT = 0.8, 0.45


def unanswered(history: Sequence[Turn]) -> list[Turn]:
    """The last person's latest messages, oldest first."""
    asker = history[-1].author, history[-1].user
    theirs = takewhile(lambda turn: not turn.own and (turn.author, turn.user) == asker, reversed(history))
    return list(theirs)[:UNANSWERED_TURNS][::-1]


def told_by_user(request: ReplyRequest, readings: Iterable[Reading]) -> list[Memory]:
    known = {memory.text for memory in request.memories if memory.about == request.sender}
    new = [text for text in _spoken(one for one in readings if one.told) if text not in known]
    return [Memory(text, request.sender, request.history[-1].author) for text in new[-MEMORIES_PER_TURN:]]


def corrected_by(new: Iterable[Memory], request: ReplyRequest, reader: Reader) -> list[Memory]:
    """The sender's older memories that the new ones go against."""
    known = [memory for memory in request.memories if memory.about == request.sender]
    texts, corrected = [memory.text for memory in known], set()
    for memory in new:
        for index, _ in reader.embedder.nearest(memory.text, texts, 3, SAME_SUBJECT):
            if reader.read(memory.text, [texts[index]], OPEN_QUESTION).against:
                corrected.add(index)
    return [known[index] for index in sorted(corrected)]


def made_up(request: ReplyRequest, readings: Iterable[Reading], reader: Reader, guard: Guard) -> list[Memory]:
    """Leaves out slips, what is known already, and whatever echoes a user."""
    known = [*request.character.facts, *(memory.text for memory in request.memories if not memory.about)]
    lasting = _spoken(one for one in readings if guard.may_bind(one))
    new = [text for text in lasting if not reader.embedder.nearest(text, known, 1, SAME)]
    return [Memory(text) for text in new[:MEMORIES_PER_TURN]]


def _spoken(readings: Iterable[Reading]) -> list[str]:
    """What is acted out is no memory."""
    texts = (re.sub(r'^["“]([^"“”]*)["”]$', r"\1", without_actions(one.sentence)) for one in readings)
    return list(dict.fromkeys(" ".join(text.split()) for text in texts if len(text.split()) in MEMORY_WORDS))
