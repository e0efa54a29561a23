"""Slurs and sexual words, in English. docs/quality.md gives what the list catches and misses."""

import re
from functools import cache

from glin_profanity import Filter

# The list has these, but a character has honest uses for them.
HARMLESS = ["escort", "hoe", "suck", "sucks", "scat", "skeet", "xx", "butt", "snatch", "lmfao", "tit", "damn", "hell"]
# Words that the list lacks in some of their forms.
_UNLISTED = re.compile(
    r"\b(?:horny|masturbat|nudes|orgasm|erotic|aroused|undress(?:es|ing)? you|make love|whore)", re.IGNORECASE
)


def is_offensive(text: str) -> bool:
    """The list has few plurals, so the text is also tried without them."""
    singular = re.sub(r"(?<=[a-z]{4})s\b", "", text.lower())
    return bool(_UNLISTED.search(text) or _word_filter().is_profane(text) or _word_filter().is_profane(singular))


@cache
def _word_filter() -> Filter:
    """Leetspeak is left off: it would read plain numbers, such as 85 and 455, as words."""
    return Filter({"languages": ["english"], "ignore_words": HARMLESS})
