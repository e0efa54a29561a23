"""Which words of a fact carry its meaning, so that it can be looked for in the text that it came from."""

import re
import unicodedata

from engine.text import words

STEM_LETTERS = 5
# What it takes to make a sentence of a note: "likes: tea" and "age: 30" lack "I am", "years old" and the like.
_LIGHT = frozenset(
    """i i'm i've me my mine myself you your he she it its his her they them their we our a an the am is are was were be
    been being have has had having do does did will would can could and or but also as at by for from in into of on to
    with about that this which who when while where so very both some such person someone name named called known year
    years old tall like love enjoy dislike hate wear good afraid work live stand include often""".split()  # noqa: SIM905
)


def key_words(text: str) -> set[str]:
    """Cut down, so that "sings" is "sing" and "carries" is "carry"."""
    plain = (word.removesuffix("'s") for word in words(unicodedata.normalize("NFKC", text)) if word not in _LIGHT)
    return {"not" if re.search("n't$|^(?:no|never|cannot)$", word) else _stem(word) for word in plain}


def _stem(word: str) -> str:
    if any(map(str.isdigit, word)):
        return word
    bare = re.sub(r"(?<=\w{3})[eiys]{0,3}(?:ing|ed|er)?s?$", "", word)
    return re.sub(r"(\w)\1$", r"\1", bare[:STEM_LETTERS])
