"""Which words of a fact carry its meaning, so that it can be looked for in the text that it came from."""

import re
import unicodedata
from functools import cache, lru_cache

import snowballstemmer

from engine.text import words

KEPT_STEMS = 20_000
# What it takes to make a sentence of a note: "likes: tea" and "age: 30" lack "I am", "years old" and the like.
_LIGHT = frozenset(
    """i i'm i've me my mine myself you your he she it its his her they them their we our a an the am is are was were be
    been being have has had having do does did will would can could and or but also as at by for from in into of on to
    with about that this which who when while where so very both some such person someone name named called known year
    years old tall like love enjoy dislike hate wear good afraid work live stand include often""".split()  # noqa: SIM905
)


def key_words(text: str) -> set[str]:
    """Stems, so that "sings" and "singing" are one word."""
    plain = (word.removesuffix("'s") for word in words(unicodedata.normalize("NFKC", text)) if word not in _LIGHT)
    return {"not" if re.search("n't$|^(?:no|never|cannot)$", word) else _stem(word) for word in plain}


@cache
def common_key_words(text: str) -> frozenset[str]:
    """For a fixed list of words."""
    return frozenset(key_words(text))


@lru_cache(KEPT_STEMS)
def _stem(word: str) -> str:
    """A stemmer holds the word that it works on, so threads cannot share one."""
    return str(snowballstemmer.stemmer("english").stemWord(word))
