"""The reader's lessons and test sets. They are model-labelled; docs/research/reader.md has their form."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from engine.api import Turn
from engine.reader.page import Bounds

# A mark's sign, and what it is called in a message and in a reply. A number is a line that the words go against.
SIGNS = {
    "N": "against",
    "+": "lasting",
    "A": "assistant",
    "R": "refusal",
    "B": "borrowed",
    "U": "asks_of_people",
    "O": "of_others",
    "C": "asks_of_itself",
    "L": "asks_for_length",
    "X": "ignores",
    "?": "unclear",
}
USUAL_SIGNS = "N+ARBXUC"  # those that a file marks wherever they apply, unless it names its own after `marks:`
_MARK = re.compile(r"\{(\d+|[+?A-Z]): ([^{}]+)\}")
_AUTHOR = re.compile(r"@([^:]+): ")


@dataclass(frozen=True)
class Mark:
    kind: str
    start: int
    end: int
    line: str = ""


@dataclass(frozen=True)
class Labelled:
    text: str
    marks: tuple[Mark, ...] = ()

    def lines_broken(self) -> set[str]:
        return {mark.line for mark in self.marks if mark.line}

    @property
    def is_good(self) -> bool:
        return all(mark.kind == "lasting" for mark in self.marks)

    def has(self, kind: str) -> bool:
        return any(mark.kind == kind for mark in self.marks)


@dataclass
class LabelledTurn:
    history: tuple[Turn, ...]  # ends with the message
    message: Labelled
    replies: list[Labelled] = field(default_factory=list)


@dataclass(frozen=True)
class LabelledChat:
    bounds: Bounds
    turns: list[LabelledTurn]
    kinds: frozenset[str]  # that are marked

    @property
    def is_group(self) -> bool:
        return any(turn.history[-1].author for turn in self.turns)


def labelled_chats(path: Path) -> Iterator[LabelledChat]:
    header, *blocks = path.read_text(encoding="utf-8").split("===\n")
    signs = header.partition("marks: ")[2].strip() or USUAL_SIGNS
    for block in blocks:
        yield _chat(list(filter(None, block.splitlines())), frozenset(SIGNS[sign] for sign in signs))


def turns_in(folder: Path) -> list[LabelledTurn]:
    return [turn for file in sorted(folder.iterdir()) for chat in labelled_chats(file) for turn in chat.turns]


def _chat(rows: list[str], kinds: frozenset[str]) -> LabelledChat:
    numbered = [found[1] for row in rows if (found := re.fullmatch(r"\d+\. (.*)", row))]
    bounds = Bounds(
        name=_after("name: ", rows)[0],
        facts=tuple(line for line in numbered if not line.startswith(("about: ", "said: "))),
        description=_after("about: ", numbered),
        others=_after("other: ", rows),
        said=_after("said: ", numbered),
    )
    lines = [bounds.name_line, *(line.removeprefix("about: ").removeprefix("said: ") for line in numbered)]
    turns, history = list[LabelledTurn](), tuple[Turn, ...]()
    for side, text in ((row[0], row[2:]) for row in rows if row[:2] in ("> ", "= ", "! ")):
        if side == ">":
            author = found[1] if (found := _AUTHOR.match(text)) else ""
            message = _labelled(text[found.end() if found else 0 :], lines)
            turns.append(LabelledTurn((*history, Turn(message.text, author=author, user=author)), message))
        else:
            turns[-1].replies.append(reply := _labelled(text, lines))
            history = (*turns[-1].history, Turn(reply.text, own=True)) if side == "=" else history
    return LabelledChat(bounds, turns, kinds)


def _after(label: str, rows: list[str]) -> tuple[str, ...]:
    return tuple(row.removeprefix(label) for row in rows if row.startswith(label))


def _labelled(marked: str, lines: list[str]) -> Labelled:
    said = Labelled(marked.replace("\\n", "\n"))
    while found := _MARK.search(said.text):
        sign, start = found[1], found.start()
        mark = Mark(SIGNS["N" if sign.isdigit() else sign], start, start + len(found[2]))
        mark = replace(mark, line=lines[int(sign)]) if sign.isdigit() else mark
        said = Labelled(said.text[:start] + found[2] + said.text[found.end() :], (*said.marks, mark))
    return said
