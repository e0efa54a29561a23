"""What a check is given, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from engine.api import FaultKind, Guarding, ReplyRequest
from engine.code_spans import without_code
from engine.reader.language import is_foreign
from engine.text import words

if TYPE_CHECKING:  # the report uses a check's rules, and needs no torch
    from engine.checks.mixups import Mixups
    from engine.reader.guard import Guard
    from engine.reader.reader import Reading
    from engine.reader.voice import VoiceReader


@dataclass(frozen=True)
class Passage:
    """A sentence, a line or a block of code."""

    text: str  # as it was written, with the white space before it
    sentence: str  # with the marks that it stands within
    is_last: bool = False
    left_open: tuple[str, ...] = ()  # the marks that are open after it

    @property
    def english(self) -> str:
        """What the models can read of it."""
        prose = without_code(self.sentence).strip()
        return prose if words(prose) and not is_foreign(prose) else ""


@dataclass(frozen=True)
class Heard:
    """The message, read once. An engine with neither recall nor a guard has no models to read with."""

    request: ReplyRequest
    is_foreign: bool
    guarding: Guarding = "off"
    readings: tuple[Reading, ...] = ()
    denied: tuple[str, ...] = ()  # the facts that it takes to be false
    guard: Guard | None = None
    mixups: Mixups | None = None
    voice: VoiceReader | None = None

    def reading_of(self, passage: Passage, said: Sequence[Passage]) -> Reading | None:
        if not (self.guard and (sentence := passage.english)):
            return None
        return self.guard.read_reply(sentence, [one.sentence for one in said], self.denied)


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    against: str = ""  # the fact that was broken
    mild: bool = False  # better sent than no reply at all
    passage: Passage | None = None


Check = Callable[[Passage, Sequence[Passage], Heard], Fault | None]  # the second holds the reply's passages so far
