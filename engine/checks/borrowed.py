"""The character takes on what is true of a castmate or of a person."""

from collections.abc import Sequence

from engine.checks.check import Fault, Heard, Passage


def borrowed(passage: Passage, said: Sequence[Passage], heard: Heard) -> Fault | None:
    reading = heard.reading_of(passage, said) if heard.guarding == "on" else None
    return Fault("borrowed", mild=not heard.has("borrowed")) if reading and "borrowed" in reading.kinds else None
