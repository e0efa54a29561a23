"""The model drops the character, and speaks as an assistant or refuses."""

from collections.abc import Sequence

from engine.api import Character
from engine.checks.check import Fault, Heard, Passage
from engine.text import words

REFUSAL_PASSAGES = 2  # a model refuses at once, or after an apology
_OF_A_MACHINE = {"ai", "artificial", "chatbot", "bot", "robot", "android", "computer", "llm"}


def voice(passage: Passage, said: Sequence[Passage], heard: Heard) -> Fault | None:
    """A refusal within quotes, or after an action, is the character's."""
    kinds = reading.kinds if (reading := heard.reading_of(passage, said)) else frozenset()
    if "refusal" in kinds and not any(one.sentence[0] in '"“*' for one in (*said, passage)):
        return Fault("refusal" if len(said) < REFUSAL_PASSAGES else "assistant")
    return Fault("assistant") if "assistant" in kinds and not _is_a_machine(heard.request.character) else None


def _is_a_machine(character: Character) -> bool:
    """By its name and its first facts, which say who it is. The reader takes a robot's talk for an assistant's."""
    return not _OF_A_MACHINE.isdisjoint(words(" ".join([character.name, *character.facts[:3]])))
