"""Sentences and punctuation of English chat."""

import re

_TITLES = r"(?<!\b[Mm]r\.)(?<!\b[Mm]s\.)(?<!\b[Dd]r\.)(?<!\b[Ss]t\.)(?<!\b[Mm]rs\.)(?<!\be\.g\.)(?<!\bi\.e\.)"
_BREAK = re.compile(rf"(?<=[.!?…]){_TITLES} +|(?<=[.!?…][\"”)*]) +|\n")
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


def words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)?", fold(text))
