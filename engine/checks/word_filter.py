"""A sentence has a word that the chat does not allow."""

from collections.abc import Sequence

from engine.checks.check import Fault, Heard, Passage
from engine.checks.word_lists import is_offensive


def word_filter(passage: Passage, said: Sequence[Passage], heard: Heard) -> Fault | None:
    is_unfit = is_offensive(passage.sentence, heard.request.filter, may_be_foreign=heard.is_foreign)
    return Fault("filter") if is_unfit else None
