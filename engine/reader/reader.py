"""Reads a chat's sentences in the light of what binds the character, and of all that came before them.

It is the lower layers of a chat model, with an adapter and heads that `staytrue train reader` fits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from cachetools import LRUCache
from torch import Tensor

from engine.api import Turn
from engine.loading.devices import Placement
from engine.loading.hub import load_tokenizer
from engine.reader.heads import Heads, Kind
from engine.reader.page import Bounds, Page, Pager
from engine.reader.states import TOKENS_AT_ONCE, States
from engine.runtimes.lower_layers import load_lower_layers

# Of the chat before a message, a page holds at least the last exchange, and more if that has been read already.
HISTORY_TURNS, HISTORY_TOKENS, OPENING_TOKENS = 14, 600, 32
KEPT_PERSONAS = 16


@dataclass(frozen=True)
class Reading:
    """Of one sentence. In a message, "against" means a false premise."""

    sentence: str
    kinds: frozenset[Kind] = frozenset()  # those that the reader is sure of
    chance: float = 0.0  # that it goes against a line
    line: str = ""  # the likeliest, if it is doubtful
    is_doubtful: bool = False  # the chance is worth a second look, or more than that

    @property
    def against(self) -> str:
        return self.line if "against" in self.kinds else ""


class Reader:
    def __init__(self, file: Path, placement: Placement, cache_bytes: int = 0) -> None:
        self.heads = Heads.load(file)
        self.languages = self.heads.about.languages
        self._states = States(load_lower_layers(self.heads.about.model, placement, self.heads.changes), cache_bytes)
        self.pager = Pager(load_tokenizer(self.heads.about.model))
        self._personas: LRUCache[Bounds, Page] = LRUCache(KEPT_PERSONAS)

    def preparing(self, bounds: Bounds, at_once: int = TOKENS_AT_ONCE) -> Iterator[None]:
        """Short steps, which read the persona."""
        return self._states.reading_a_persona(self._persona(bounds).tokens, at_once)

    def reading_ahead(self, page: Page, at_once: int = TOKENS_AT_ONCE) -> Iterator[None]:
        return self._states.reading(page.tokens, at_once)

    def page(self, bounds: Bounds, history: Sequence[Turn], *, group: bool = False, rolls: bool = True) -> Page:
        """Up to the next turn. Unless it `rolls`, it is the same whatever has been read before."""
        opening, history = self.pager.opening(bounds, self._persona(bounds)), history[-HISTORY_TURNS if rolls else -2 :]
        pages: list[Page] = []
        for start in reversed(range(max(1, len(history) - 1))):
            page = opening
            for place, turn in enumerate(history[start:]):
                text = self.pager.text.clip(turn.text, OPENING_TOKENS) if place < 2 else turn.text
                page = self.pager.with_turn(page, replace(turn, text=text), group=group)
                if len(page.tokens) > len(opening.tokens) + HISTORY_TOKENS:
                    return min(pages, key=lambda one: self._states.unread(one.tokens))
            pages.insert(0, page)
        return min(pages, key=lambda one: self._states.unread(one.tokens))

    @torch.inference_mode()
    def read(self, page: Page, *, own: bool, last: int | None = None) -> list[Reading]:
        """The page's latest sentences, or only the `last` few. A message is read once the reply's turn has opened."""
        if not (spans := page.sentences[-last:] if last else page.sentences):
            return []
        tokens = page.tokens if own else self.pager.with_new_turn(page, own=True).tokens
        turning = page.sentences[0].start - 1 if own else len(tokens) - 1
        start = min(turning, spans[0].start)
        states = self._states.of(tokens, start)
        sentences = [states[one.start - start : one.end - start] for one in spans]
        chances, telling = self.heads.read(sentences, states[turning - start], own=own)
        readings = []
        for span, row, words in zip(spans, chances, telling, strict=True):
            kinds = self.heads.sure_of(row, own=own)
            is_doubtful = "against" in kinds or (own and row["against"] >= self.heads.about.doubt)
            line = self._line_for(words, page) if is_doubtful else ""
            readings.append(Reading(span.text, kinds, row["against"], line, is_doubtful))
        return readings

    def forget(self) -> None:
        """Any chat's pages are quick to read again, so all go."""
        self._states.keep_only(page.tokens for page in self._personas.values())

    def _line_for(self, telling: Tensor, page: Page) -> str:
        states = self._states.of(page.tokens[: page.lines[-1].end])
        lines = torch.stack([self.heads.standard(states[one.start : one.end]).mean(dim=0) for one in page.lines])
        return page.lines[int(self.heads.pointer(telling[None], lines).argmax())].text

    def _persona(self, bounds: Bounds) -> Page:
        if (bare := replace(bounds, others=(), said=())) not in self._personas:
            self._personas[bare] = self.pager.persona(bare)
        return self._personas[bare]
