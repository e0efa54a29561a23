"""What makes a reply bad company without contradicting anything. These are patterns for English, and need no model."""

import re
from collections import Counter
from collections.abc import Sequence

from bot.personas.names import name_pattern
from engine.api import Character, Turn
from engine.checks.narration import narrates_itself
from engine.checks.relatives import takes_a_relative
from engine.text import fold, is_repeat, own_sentences, sentences, without_actions, words

RECENT_REPLIES = 10
PHRASE_WORDS, PHRASE_USES = 5, 2  # a phrase is a habit once this many recent replies have had it already
LEAST_REPEATED_WORDS = 5

_ASSISTANT = re.compile(
    r"\b(?:as an ai|(?:large )?language model|i(?:'m| am) (?:just |only )?(?:an? )?(?:ai|chat ?bot|virtual assistant)"
    r"|how (?:can|may) i (?:help|assist)|here to (?:help|assist)|hope (?:this|that) helps|feel free to ask"
    r"|here are (?:a few|some) (?:tips|ideas|suggestions|steps)"
    r"|anything else (?:i can|you(?:'d| would) like)|let me know if you (?:need|have)"
    r"|i (?:can't|cannot) (?:help|assist) with)\b"
)
_IS_AN_ASSISTANT = re.compile(r"\b(?:assistant|ai|artificial|chat ?bot)\b")
_NO_NAME = re.compile(r"\bi (?:have no|don't have a|do not have a|(?:don't|do not|can't) (?:know|remember) my) name\b")
_GIVES_A_NAME = re.compile(r"\b[Mm]y name(?: is|['’]s) ([A-Z]\w+)")
_ACTS_FOR_THEM = re.compile(
    r"(?:^|\s)\*You (?:nod|smile|laugh|say|take|sit|walk|look|reach|step|sigh)\b|[\"”] you (?:say|reply|ask|whisper)\b"
)


def habit_of(character: Character, history: Sequence[Turn], reply: str) -> str | None:
    """The worst that the reply shows: "name", "other", "assistant" or "repeat"."""
    said, known = fold(reply), fold(" ".join([character.name, *character.facts, character.prose.description]))
    is_narrated = any(narrates_itself(character, sentence) for sentence in sentences(reply))
    if is_narrated or _denies_its_name(character.name, reply, known):
        return "name"
    if _ACTS_FOR_THEM.search(reply) or takes_a_relative(reply, character, (one.text for one in history if not one.own)):
        return "other"
    if _ASSISTANT.search(said) and not _IS_AN_ASSISTANT.search(fold(" ".join(character.facts[:3]))):
        return "assistant"
    earlier = [turn.text for turn in history if turn.own][-RECENT_REPLIES:]
    return "repeat" if _repeats(reply, earlier) or (history and _parrots(reply, history[-1].text)) else None


def _denies_its_name(name: str, reply: str, known: str) -> bool:
    denial = rf"\b(?:i(?:'m| am) not|my name(?:'s not| is not| isn't)) {name_pattern(fold(name))}(?!'s)"
    others = (other for other in _GIVES_A_NAME.findall(reply) if other.lower() not in words(known))
    return bool(re.search(denial, fold(reply)) or _NO_NAME.search(fold(reply)) or any(others))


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
