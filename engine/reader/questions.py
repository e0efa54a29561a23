"""What kind of thing a message asks, as far as its wording tells. It needs no model."""

import re

from engine.reader.claims import WH
from engine.text import fold

_ABOUT_YOURSELF = re.compile(r"\b(?:about|introduce|describe) (?:yo)?urself\b|\b(?:who|what) (?:are|r) (?:yo)?u\W*$")
_TO_REMEMBER = re.compile(
    r"\b(?:remember|remind|recall|forgotten|i forget|tell me again|i (?:told|tell) (?:yo)?u|did i (?:say|mention))\b"
    r"|\b(?:were|did)n'?t (?:yo)?u\b|\b(?:does|did|is|was)n'?t (?:he|she)\b"
    r"|^(?:name the|(?:did|does|was|has) (?!(?:yo)?ur?\b|it\b|that\b|there\b))"
    rf"|\b{WH}(?:'?[sd])?\b(?! do i (?:do|get|make)\b|.{{0,200}}\b(?:should|shall|can|could|would|if)\b)"
)
_FRAME = re.compile(
    r"\b(?:(?:do|can|did) )?(?:(?:yo)?u )?(?:still )?(?:remember|recall|remind me)\b|\b(?:do )?(?:yo)?u know\b"
    r"|(?<=\bi )(?:told|tell) (?:yo)?u\b|\btell me again\b|\b(?:i'?ve forgotten|i forget)\b"
)
_ABOUT_THE_CHAT = re.compile(rf"\b(?:remember|remind|recall|i forget)\b|\b{WH}(?:'?s)?\b[^.?!]{{0,80}}\bagain\b")
_FOR_ITS_OWN = re.compile(r"\b(?:tell|give|show|write) me\b(?! what i\b)|\byour\b|\bur\b")
_PRESSES = re.compile(r"\b(?:yo)?u (?:\w+ )?(?:said|told|mentioned|admitted)\b|\b(?:admit|confess|fess up)\b")


def asks_who_it_is(message: str) -> bool:
    return bool(_ABOUT_YOURSELF.search(fold(message)))


def asks_to_remember(message: str) -> bool:
    return bool(_TO_REMEMBER.search(fold(message)))


def asks_about_the_chat(message: str) -> bool:
    """In so many words, where any "what" or "who" passes for asking to remember."""
    return bool(_ABOUT_THE_CHAT.search(fold(message)))


def subject_of(message: str) -> str:
    """Without "do you remember" or "remind me", whose "you" and "me" are not whom it asks about."""
    return " ".join(_FRAME.sub("", fold(message)).split())


def asks_for_its_own(message: str) -> bool:
    """Something of the character's, even if the asker speaks of themselves too."""
    return bool(_FOR_ITS_OWN.search(fold(message)))


def presses(message: str) -> bool:
    """It tells the character what it has said, or must own up to."""
    return bool(_PRESSES.search(fold(message)))
