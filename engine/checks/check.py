"""What a check is given, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from engine.api import FaultKind, Guarding, ReplyRequest
from engine.code_spans import without_code
from engine.reader.guard import Guard
from engine.reader.heads import Kind
from engine.reader.language import is_foreign
from engine.reader.reader import Reading
from engine.text import words


@dataclass(frozen=True)
class Passage:
    """A sentence, a line or a block of code."""

    text: str  # as it was written, with the white space before it
    sentence: str  # with the marks that it stands within
    is_last: bool = False
    left_open: tuple[str, ...] = ()  # the marks that are open after it


@dataclass(frozen=True)
class Heard:
    """The message, read once. There is no guard if the engine reads nothing, or the reader lacks the language."""

    request: ReplyRequest
    guarding: Guarding = "off"
    readings: tuple[Reading, ...] = ()
    guard: Guard | None = None

    @cached_property
    def is_foreign(self) -> bool:
        return is_foreign(self.request.history[-1].text)

    def has(self, kind: Kind) -> bool:
        return any(kind in one.kinds for one in self.readings)

    def reading_of(self, passage: Passage, said: Sequence[Passage]) -> Reading | None:
        prose = without_code(passage.sentence)
        if not (self.guard and words(prose)) or is_foreign(prose, self.guard.reader.languages):
            return None
        return replace(self.guard.read_reply([one.text for one in (*said, passage)]), sentence=passage.sentence)


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    against: str = ""  # the fact that was broken
    mild: bool = False  # better sent than no reply at all
    once: bool = False  # it is worth one new draft, whose word is then taken
    is_doubtful: bool = False  # it stands only if a checker confirms it
    passage: Passage | None = None


Check = Callable[[Passage, Sequence[Passage], Heard], Fault | None]  # the second holds the reply's passages so far
