"""A character's example chats, shown so that nobody's part in them is taken for the past of whoever is here now."""

import re
from functools import lru_cache

from engine.reader.wording import key_words
from engine.text import standalone_sentences

TITLE = "Made-up samples of {name}'s way of talking. None of this has happened:\n"
AFTERWORD = "\n\nThat is the end of the samples. They tell you nothing about anyone in this chat."
VOICE_TITLE = "Samples of your voice, and no part of this chat:"
KEPT_PERSONAS = 16
_LABEL = r"(?im)^[ *>-]{{0,8}}({})\*{{0,2}} ?:(?:\*\*(?= ))?"
_OTHERS = "user|the user|you|human"


def as_samples(examples: str, name: str) -> str:
    """For a capable model, which gets them whole."""
    return TITLE.format(name=name) + re.sub(_LABEL.format(_OTHERS), "Someone else:", examples) + AFTERWORD


@lru_cache(KEPT_PERSONAS)
def voice_in(examples: str, name: str, facts: tuple[str, ...]) -> str:
    """Whatever the title says, a small model takes "i missed my exam" for this user's words, and asks after the exam.

    So it gets only the character's own sentences, less those with a word that the other person brought up.
    """
    first, *turns = re.split(_LABEL.format(rf"{_OTHERS}|{re.escape(name)}|(?-i:[A-Z]\w*)"), examples)
    theirs, own = set[str](), [first]
    for speaker, text in zip(turns[::2], turns[1::2], strict=True):
        if re.fullmatch(_OTHERS, speaker, re.IGNORECASE):
            theirs |= key_words(text)
        else:
            own.append(text)
    theirs -= key_words(" ".join(["not", name, *facts]))
    kept = (" ".join(one for one in standalone_sentences(text) if theirs.isdisjoint(key_words(one))) for text in own)
    lines = "".join(f"\n- {line}" for line in kept if line)
    return lines and VOICE_TITLE + lines
