"""A small model copies "my sister Nadia" from the user's line."""

import re
from collections.abc import Iterable

from engine.api import Character
from engine.text import fold, words

_NAMED_KIN = re.compile(
    r"\bmy (?:\w+ )?((?:grand)?(?:mother|father|son|daughter)|sister|brother|mum|mom|dad|wife|husband|partner|aunt"
    r"|uncle|cousin|niece|nephew|(?:boy|girl)friend|horse|dog|cat),? (?-i:([A-Z]\w+))",
    re.IGNORECASE,
)


def takes_a_relative(reply: str, character: Character, users_words: Iterable[str]) -> bool:
    if not (named := _NAMED_KIN.findall(reply)):
        return False
    theirs = f" {' '.join(words(' '.join(users_words)))} "
    own = words(" ".join([character.name, *character.facts, *character.lore, character.prose.description]))
    return any(
        f" my {fold(kin)} " in theirs and f" {fold(name)} " in theirs and fold(name) not in own for kin, name in named
    )
