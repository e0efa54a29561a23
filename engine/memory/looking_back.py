"""Finds what was said long ago, for a message that asks about it."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from engine.api import Memory, ReplyRequest, Turn
from engine.reader.embedder import Embedder, closest
from engine.scene import ASKER
from engine.text import as_name, sentences, without_actions

RECENT_TURNS = 24  # the model finds these by itself
QUOTED_WORDS = 50
EXCHANGES, EXCHANGE_RELEVANCE = 3, 0.25
# This many of a person's lines are shown, however far they seem: the model reads better than the embedder does.
THEIR_LINES = 5
LEAST_WORDS = 6  # of a line that holds no memory
MEMORY_BONUS = 0.15  # to the cosine of a line in which someone told of themselves


@dataclass(frozen=True)
class People:
    """Those whom a message asks about. The asker goes by id, since another may have the same name."""

    request: ReplyRequest
    asker: bool
    names: Collection[str]

    @property
    def memories(self) -> list[Memory]:
        theirs = (one for one in self.request.memories if one.about)
        return [one for one in theirs if one.name in self.names or (self.asker and one.about == self.request.sender)]

    def is_askers(self, turn: Turn) -> bool:
        return (turn.user, turn.author) == (self.request.history[-1].user, self.request.history[-1].author)

    def wrote(self, turn: Turn) -> bool:
        return not turn.own and (turn.author in self.names or (self.asker and self.is_askers(turn)))


@dataclass(frozen=True)
class _Line:
    text: str
    note: str
    after: str = ""  # the character's words that it followed
    is_memory: bool = True


def note_of(memory: Memory, sender: str) -> str:
    return _note(memory.text, memory.name, memory.about == sender)


def own_answers(embedder: Embedder, request: ReplyRequest, question: str) -> list[str]:
    """An answer such as "A nurse gave it to me" can be found only beside its question."""
    pairs = [(_quoted(asked.text), _quoted(said.text)) for asked, said in _old(request)[1:] if said.own > asked.own]
    found = embedder.nearest(question, list(map(" ".join, pairs)), EXCHANGES, EXCHANGE_RELEVANCE)
    return ["Asked {}, you said: {}".format(*pairs[index]) for index, _ in sorted(found)]


def their_lines(embedder: Embedder, people: People, question: str) -> list[str]:
    """Each is also read after the character's words, since "Kiwi" is an answer only after "Any allergies?"."""
    if not (lines := _lines_of(people)):
        return []
    texts = [question, *(text for one in lines for text in (one.text, f"{one.after} {one.text}".strip()))]
    vectors = embedder.embed(texts)
    cosines = (vectors[1:] @ vectors[0]).reshape(-1, 2).max(axis=1)
    best = closest(cosines + MEMORY_BONUS * np.array([one.is_memory for one in lines]), THEIR_LINES)
    return [lines[index].note for index, _ in sorted(best)]


def _lines_of(people: People) -> list[_Line]:
    """Their old messages, or the memories in one that is too long to quote; then their other memories."""
    memories, placed, lines = people.memories, set[Memory](), []
    for before, turn in _old(people.request):
        if people.wrote(turn) and (spoken := without_actions(turn.text)):
            kept = [one for one in memories if one.text in spoken]
            placed.update(kept)
            after = " ".join(sentences(without_actions(before.text))[-2:]) if before.own else ""
            texts = [one.text for one in kept] if kept and len(spoken.split()) > QUOTED_WORDS else [spoken]
            for text in texts if kept or len(spoken.split()) >= LEAST_WORDS else ():
                lines.append(_Line(text, _note(text, turn.author, people.is_askers(turn)), after, bool(kept)))
    return [*lines, *(_Line(one.text, note_of(one, people.request.sender)) for one in memories if one not in placed)]


def _note(text: str, name: str, is_askers: bool) -> str:
    return f"{ASKER if is_askers else as_name(name)} said: {_quoted(text)}"


def _old(request: ReplyRequest) -> list[tuple[Turn, Turn]]:
    """Each turn, with the one before it."""
    return list(pairwise((Turn(""), *request.earlier, *request.history)[:-RECENT_TURNS]))


def _quoted(text: str) -> str:
    return '"' + " ".join(re.sub('["“”]', "'", text).split()[:QUOTED_WORDS]) + '"'
