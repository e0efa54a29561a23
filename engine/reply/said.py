"""The passages that have passed, and how far they are taken back after a fault."""

import re
from dataclasses import dataclass, field

from engine.api import Change
from engine.checks.check import Passage
from engine.text import closed, without_actions

LEADS_UP = re.compile(r"(?:[:,…]|\.\.\.|\b(?:\d+|[A-Z])\.)[*\"”]*$")
# About 7 and 30 words of English. Bytes are a fair measure of scripts that have no spaces, too.
LEAST_SPOKEN_BYTES, LEAST_ACTED_BYTES = 36, 160


@dataclass
class Said:
    begun: str  # an earlier reply, which this one goes on with
    passages: list[Passage] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    gap: str = ""  # the line breaks before the first passage that was taken back
    _spare: list[Passage] = field(default_factory=list)  # the most that could have been sent before that

    @property
    def text(self) -> str:
        return _joined(self.passages)

    @property
    def whole(self) -> str:
        return self.begun + "".join(one.text for one in self.passages)

    @property
    def left_open(self) -> tuple[str, ...]:
        return self.passages[-1].left_open if self.passages else ()

    @property
    def stands_alone(self) -> bool:
        return _stands_alone(self.passages)

    @property
    def can_end(self) -> bool:
        return self.stands_alone or bool(self._spare)

    def rewind(self, stopped: Passage | None, *, keep_stump: bool) -> None:
        """To where no quote or action is open, since a new draft would open its own."""
        if self.stands_alone:
            self._spare = max(self._spare, list(self.passages), key=len)
        while self.passages and (self.left_open or not (keep_stump or self.stands_alone)):
            stopped = self.passages.pop()
        space = stopped.text[: -len(stopped.text.lstrip())] if stopped and self.passages else ""
        self.gap = space if "\n" in space else ""

    def give_up(self) -> None:
        """No draft got to its end, so the most that stands alone is the reply, if anything does."""
        self.passages = max(self.passages if self.stands_alone else [], self._spare, key=len)


def _joined(passages: list[Passage]) -> str:
    return "".join(one.text for one in passages).lstrip()


def _stands_alone(passages: list[Passage]) -> bool:
    """Not a stump: an action, a few words, or words that only lead up to something."""
    text = closed(_joined(passages))
    is_long = len(without_actions(text).encode()) >= LEAST_SPOKEN_BYTES or len(text.encode()) >= LEAST_ACTED_BYTES
    return is_long and not LEADS_UP.search(text)
