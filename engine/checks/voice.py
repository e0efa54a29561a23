"""The model drops the character, and speaks as an assistant or refuses."""

from collections.abc import Sequence

from engine.checks.check import Fault, Heard, Passage

REFUSAL_PASSAGES = 2  # a model refuses at once, or after an apology


def voice(passage: Passage, said: Sequence[Passage], heard: Heard) -> Fault | None:
    """A refusal within quotes, or after an action, is the character's."""
    kinds = reading.kinds if (reading := heard.reading_of(passage, said)) else frozenset()
    if "refusal" in kinds and not any(one.sentence[0] in '"“*' for one in (*said, passage)):
        return Fault("refusal" if len(said) < REFUSAL_PASSAGES else "assistant")
    return Fault("assistant") if "assistant" in kinds else None
