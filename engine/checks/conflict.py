"""A sentence goes against a fact, the description, or something lasting that the character has said."""

from collections.abc import Sequence

from engine.checks.check import Fault, Heard, Passage


def conflict(passage: Passage, said: Sequence[Passage], heard: Heard) -> Fault | None:
    reading = heard.reading_of(passage, said) if heard.guarding != "off" else None
    return Fault("conflict", reading.line, is_doubtful=not reading.against) if reading and reading.is_doubtful else None
