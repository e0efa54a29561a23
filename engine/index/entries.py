"""What crosses to the index's process, and back."""

from typing import NamedTuple


class Entry(NamedTuple):
    id: int  # later entries have higher ones
    position: int  # of its message in the conversation
    speaker: str
    text: str
    vector: str
    is_memory: bool = False


class Query(NamedTuple):
    text: str
    vector: str
    before: int  # the position from which messages are left out
    hits: int
    speakers: tuple[str, ...] = ()  # each also gets their own best, whatever others have said


class Hit(NamedTuple):
    id: int
    relevance: float  # the sum of its z-scores by words and by meaning, with its neighbours' lift
