"""What the reader reads: what binds the character, then the chat, in the tokens of its model.

A page is put together from pieces that are tokenised apart. So it knows where each line and sentence lies, and it
grows without a change to its beginning.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from engine.api import Turn
from engine.code_spans import without_code
from engine.prompt.plain_text import PlainText
from engine.text import as_name, sentence_spans

LINE_TOKENS, SENTENCE_TOKENS = 64, 96
_OPEN, _CLOSE = "<|im_start|>{}\n", "<|im_end|>\n"


@dataclass(frozen=True)
class Bounds:
    """What the character is held to."""

    name: str
    facts: tuple[str, ...] = ()
    description: tuple[str, ...] = ()  # its sentences
    others: tuple[str, ...] = ()  # what is true of castmates, each line with a name before it
    said: tuple[str, ...] = ()  # lasting things that it has said of itself

    @property
    def name_line(self) -> str:
        return f"My name is {self.name}."


@dataclass(frozen=True)
class Span:
    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Page:
    tokens: tuple[int, ...] = ()
    lines: tuple[Span, ...] = ()  # those that bind
    sentences: tuple[Span, ...] = ()  # of the latest turn


def pieces(text: str) -> list[str]:
    """Its sentences, each with the white space before it."""
    ends = [0, *(end for _, end in sentence_spans(text))]
    return [text[start:end] for start, end in pairwise(ends)]


class Pager:
    def __init__(self, tokenizer: Any) -> None:
        self.text = PlainText(tokenizer)

    def persona(self, bounds: Bounds) -> Page:
        """The part that all of a character's chats share."""
        page = self._plus(Page(), _OPEN.format("system"))
        page = self._with_line(page, "", f"You are {bounds.name}.", bounds.name_line)
        page = self._with_lines(page, " These things are true of you:", "\n- ", bounds.facts)
        return self._with_lines(page, "\n\nAbout you:", " ", bounds.description)

    def opening(self, bounds: Bounds, persona: Page | None = None) -> Page:
        page = persona or self.persona(bounds)
        others = self._with_lines(page, "\n\nOthers here, whose lives are not yours:", "\n- ", bounds.others)
        return self._with_lines(replace(others, lines=page.lines), "\n\nYou have said:", "\n- ", bounds.said)

    def with_turn(self, page: Page, turn: Turn, *, group: bool = False) -> Page:
        page = self.with_new_turn(page, own=turn.own)
        if group and not turn.own:
            page = self._plus(page, f"{self.text.clip(as_name(turn.author), LINE_TOKENS)}:")
        return self.with_sentences(page, pieces(f" {turn.text}" if group and not turn.own else turn.text))

    def with_new_turn(self, page: Page, *, own: bool) -> Page:
        return replace(self._plus(page, _CLOSE + _OPEN.format("assistant" if own else "user")), sentences=())

    def with_sentences(self, page: Page, sentences: Iterable[str]) -> Page:
        """Code is not read."""
        for sentence in sentences:
            space = sentence[: len(sentence) - len(sentence.lstrip())]
            prose = self.text.clip(without_code(sentence), SENTENCE_TOKENS) or "```"
            longer = self._plus(page, ("\n" * min(space.count("\n"), 2) or (space[:1] and " ")) + prose)
            span = Span(sentence.strip(), len(page.tokens), len(longer.tokens))
            page = replace(longer, sentences=(*page.sentences, span))
        return page

    def _with_lines(self, page: Page, title: str, before: str, lines: tuple[str, ...]) -> Page:
        page = self._plus(page, title) if lines else page
        for line in lines:
            page = self._with_line(page, before, line, line)
        return page

    def _with_line(self, page: Page, before: str, line: str, shown: str) -> Page:
        longer = self._plus(page, before + self.text.clip(line, LINE_TOKENS))
        return replace(longer, lines=(*page.lines, Span(shown, len(page.tokens), len(longer.tokens))))

    def _plus(self, page: Page, text: str) -> Page:
        return replace(page, tokens=(*page.tokens, *self.text.encode(text)))
