"""The character takes on what is true of a castmate or of a person."""

from collections.abc import Sequence

from engine.checks.check import Fault, Heard, Passage


def borrowed(passage: Passage, said: Sequence[Passage], heard: Heard) -> Fault | None:
    if heard.guarding != "on" or not heard.mixups or not (reading := heard.reading_of(passage, said)):
        return None
    return Fault("borrowed", mild=not heard.mixups.assumed) if heard.mixups.is_borrowed(reading) else None
