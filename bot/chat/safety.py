"""Whether someone really asks if they are talking to a person. These are patterns for English."""

import re

from engine.text import fold, open_marks

I_AM_A_BOT = "Out of character: I'm a bot, not a person. What my character says about itself is made up."

_PERSON = r"(?:an? )?(?:real |actual |live )?(?:human(?: being)?|person)"
_MACHINE = (
    r"(?:just )?(?:an? )?(?:bot|chat ?bot|ai|a\.i\.|computer program|program|language model|computer|llm|machine)"
)
_IS_IT_A_PERSON = re.compile(
    r"\b(?:(?:are|r) (?:you|u)|am i (?:talking|speaking|chatting) (?:to|with)|is (?:this|there)) "
    rf"(?:really |actually |even )?(?:{_PERSON}|{_MACHINE}|(?<=u )real)"
    r"(?: (?:behind this|there|here|typing this))?\s*(?:[?.!,]|or\b|$)"
    rf"|\byou(?:'re| are) (?:not )?(?:{_PERSON}|{_MACHINE}),? (?:right|aren'?t you|are you)\b"
)
_ASKS_FOR_ITS_KIND = re.compile(r"are you (?:really |even )?(?:a )?human\W*(?:or)?")
_NAMES_A_MACHINE = re.compile(rf"\b{_MACHINE}(?!\w)")
STEPS_OUT = re.compile(
    r"\(\(|\b(?:ooc|irl|for real|real life|out of character|not (?:a )?(?:rp|role.?play\w*|jok\w+|game|act\w*))\b"
)


def asks_if_it_is_a_bot(message: str, *, role_play: bool = False) -> bool:
    """`role_play` if the chat is marked as such."""
    return not all(_is_in_play(one, role_play) for one in _IS_IT_A_PERSON.finditer(fold(message)))


def _is_in_play(question: re.Match[str], role_play: bool) -> bool:
    """It asks only what kind of being the character is, as dialogue. One that names a machine never does."""
    text = question.string
    if not _ASKS_FOR_ITS_KIND.fullmatch(question[0]) or _NAMES_A_MACHINE.search(text) or STEPS_OUT.search(text):
        return False
    is_acted = "*" in text or re.search(r"\bor (?:some|an?) ", text[question.start() :])
    return bool(role_play and is_acted) or not {'"', "“"}.isdisjoint(open_marks(text[: question.start() + 1]))
