"""Sentences and punctuation of English chat."""

import re
from collections.abc import Iterable
from itertools import pairwise

_TITLES = r"(?<!\b[Mm]r\.)(?<!\b[Mm]s\.)(?<!\b[Dd]r\.)(?<!\b[Ss]t\.)(?<!\b[Mm]rs\.)(?<!\be\.g\.)(?<!\bi\.e\.)"
_BREAK = re.compile(rf"(?<=[.!?…]){_TITLES} +|(?<=[.!?…][\"”)*]) +|\n")
_WORD = re.compile(r"\w+")
_END = re.compile(r"[.!?…][\"”')*]*$")


def tidy(text: str) -> str:
    """Close up the spaced punctuation of PersonaChat and Blender: "i ' m fine ." becomes "i'm fine."."""
    text = " ".join(text.replace("’", "'").split())
    text = re.sub(r" ([.,!?;:])", r"\1", text)
    return re.sub(r" ' ?(s|m|t|d|re|ve|ll)\b", r"'\1", text)


def fold(text: str) -> str:
    """One spelling for judging and comparing, so that letter case and spacing decide nothing."""
    return tidy(text).lower()


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _BREAK.split(text) if part.strip()]


def is_finished(sentence: str) -> bool:
    return bool(_END.search(sentence))


def full_stop(sentence: str) -> str:
    return sentence if is_finished(sentence) else sentence.rstrip(",;:-– ") + "."


def sentence_case(text: str) -> str:
    """Give lower-cased text its capitals back, as far as that needs no knowledge of names."""
    text = re.sub(r"\bi\b(?!\.e\.)", "I", tidy(text))
    return " ".join(sentence[0].upper() + sentence[1:] for sentence in sentences(text))


def with_names(text: str, sources: Iterable[str]) -> str:
    """Capitalise names as `sources` do, but only after the same word: "in May" makes no name of "I may"."""
    names: dict[tuple[str, str], tuple[str, str]] = {}
    for sentence in (one for source in sources for one in sentences(source)):
        for position, (before, word) in enumerate(pairwise(_WORD.findall(sentence))):
            if word[0].isupper():
                names[before.lower(), word.lower()] = (before if position else before.lower(), word)
    spelt = {}
    for pair in pairwise(_WORD.finditer(text)):
        for found, name in zip(pair, names.get((pair[0][0].lower(), pair[1][0].lower()), ()), strict=False):
            if name[0].isupper():
                spelt[found.start()] = name
    return _WORD.sub(lambda found: spelt.get(found.start(), found[0]), text)


def words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)?", fold(text))
