"""A character's example chats, shown so that nobody's part in them is taken for the past of whoever is here now."""

import re
from functools import lru_cache

from engine.text import standalone_sentences, words
from engine.wording import key_words

TITLE = "Made-up samples of {name}'s way of talking. None of this has happened:\n"
AFTERWORD = "\n\nThat is the end of the samples. They tell you nothing about anyone in this chat."
VOICE_TITLE = "Samples of your voice, and no part of this chat:"
KEPT_PERSONAS = 16
_LABEL = r"(?im)^[ *>-]{{0,8}}({})\*{{0,2}} ?(?::(?![-()\d/])|：)(?:\*\*(?= ))?"
_USER, _ANYONE = "user|the user|you|human", r"\w[\w.'-]{0,20}(?: \w[\w.'-]{0,20}){0,2}|"


def as_samples(examples: str, name: str) -> str:
    """For a capable model, which gets them whole."""
    return TITLE.format(name=name) + re.sub(_LABEL.format(_USER), "Someone else:", examples) + AFTERWORD


@lru_cache(KEPT_PERSONAS)
def voice_in(examples: str, name: str, facts: tuple[str, ...]) -> str:
    """Whatever the title says, a small model takes "i missed my exam" for this user's words, and asks after the exam.

    So it gets only the character's own sentences, less those with a word that the other person brought up.
    """
    first, *turns = re.split(_LABEL.format(f"{re.escape(name)}|{_ANYONE}"), examples)
    theirs, own, its_labels = set[str](), [first], _labels_of(name, set(turns[::2]))
    for label, text in zip(turns[::2], turns[1::2], strict=True):
        if label in its_labels:
            own.append(text)
        else:
            theirs |= key_words(text)
    theirs -= key_words(" ".join(["not", name, *facts]))
    kept = (" ".join(one for one in standalone_sentences(text) if theirs.isdisjoint(key_words(one))) for text in own)
    return "\n".join(f"- {line}" for line in kept if line)


def _labels_of(name: str, labels: set[str]) -> set[str]:
    """Those with a word of its name. Failing that, a nickname: the only one who talks with the user."""
    others = {label for label in labels if not re.fullmatch(_USER, label, re.IGNORECASE)}
    named = {label for label in others if set(words(label)) & set(words(name)) - {"the"}}
    return named or (others if len(others) == 1 < len(labels) else set())
