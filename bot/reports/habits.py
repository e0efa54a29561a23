"""Whether a reply only says something again. That needs no model."""

from collections import Counter
from collections.abc import Sequence

from engine.api import Turn
from engine.text import is_repeat, own_sentences, sentences, without_actions, words

RECENT_REPLIES = 10
PHRASE_WORDS, PHRASE_USES = 5, 2  # a phrase is a habit once this many recent replies have had it already
LEAST_REPEATED_WORDS = 5


def is_repetitive(history: Sequence[Turn], reply: str) -> bool:
    earlier = [turn.text for turn in history if turn.own][-RECENT_REPLIES:]
    return _repeats(reply, earlier) or bool(history and _parrots(reply, history[-1].text))


def _repeats(reply: str, earlier: Sequence[str]) -> bool:
    before = own_sentences(earlier)
    if any(len(words(one)) >= LEAST_REPEATED_WORDS and is_repeat(one, before) for one in sentences(reply)):
        return True
    uses = Counter(phrase for text in earlier for phrase in set(_phrases(text)))
    within = Counter(_phrases(reply))
    return any(uses[phrase] >= PHRASE_USES or count > PHRASE_USES for phrase, count in within.items())


def _parrots(reply: str, message: str) -> bool:
    return len(heard := words(without_actions(message))) > PHRASE_WORDS and " ".join(heard) in " ".join(words(reply))


def _phrases(text: str) -> list[tuple[str, ...]]:
    said = words(text)
    return [tuple(said[start : start + PHRASE_WORDS]) for start in range(len(said) - PHRASE_WORDS + 1)]
