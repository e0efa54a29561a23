"""A small model loses track of who is speaking."""

import re
from collections.abc import Iterable, Sequence

from engine.api import Character, Turn
from engine.checks.check import Fault, Heard, Passage
from engine.text import actions, without_actions

# As in "Ada here.", or "Hope you slept well."
_NOT_ITS_DOING = r"(?:here|speaking|is my name|(?:the|my) name|you|your|so|it|that|the|we)\b"
_I, _SHE_OR_HE = re.compile(r"\b(?:I|[Mm]y)\b"), re.compile(r"(?:\*|[.!?] )(?:She|He|Her|His) ")


def narration(passage: Passage, said: Sequence[Passage], heard: Heard) -> Fault | None:
    request = heard.request
    is_narrated = request.castmates and narrates_itself(request.character, passage.sentence)
    is_wrong = is_narrated or _turns_to_first_person(request.history, passage.sentence)
    return Fault("narrated", mild=True) if is_wrong else None


def narrates_itself(character: Character, sentence: str) -> bool:
    """Among lines that bear names, a small model slips into "Odile hates coffee". A role-play card may narrate."""
    as_subject = rf"(?:^|, |\b(?:and|but) ){re.escape(character.name)}(?:['’]s)? (?!{_NOT_ITS_DOING})[a-z]"
    return not character.prose.role_play and bool(re.search(as_subject, without_actions(sentence)))


def _turns_to_first_person(history: Iterable[Turn], sentence: str) -> bool:
    """A character that tells its actions as "she" or "he" is about to play the user, or to mix the two.

    One such action that got through does not make it the character's way.
    """
    if not _I.search(actions(sentence)):
        return False
    told = [actions(turn.text) for turn in history if turn.own]
    return sum(bool(_SHE_OR_HE.search(one)) for one in told) > 2 * sum(bool(_I.search(one)) for one in told)
