"""Whom a message speaks to, as opposed to whom it speaks of. These are patterns for English; any name is found."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bot.personas.names import TITLES, name_pattern
from engine.reader.claims import SECOND_PERSON
from engine.text import fold

_OPENER = (
    r"(?:hey|hi|hello|oi|yo|ok|okay|so|and|but|also|well|oh|um|lol|sorry|thanks|thank you|good|there|morning|evening"
    rf"|night|bye|dear|miss|madam|{'|'.join(TITLES[3:])})[,.]? "
)
_SPOKEN_OF = (
    r"'s\b| (?:\w+ly |just |always |never )?(?:said|told"
    r"|went|mentioned|(?!(?:wh\w+|how|tha[tn]\w*|the\w+|doe|ye|it|let|thi|wa|ha|pl|an\w+|alway|perhap)s\b)\w{2,}[^\Ws]s"
    r"|(?:is|was|has|had|does|did|can|will|would)(?:n't|'t)?\b"
    r"(?! (?:it|there|that|this|the|you|u|your|ur|i|we|my|any\w*|every\w*)\b))\b"
)
_AS_OBJECT = re.compile(
    r"\b(?:of|about|to|with|like|than|for|at|from|on|by|and|or|is|was|are|as|am|i'm|not|ask|tell|know|meet|met|seen?|trust|love"
    r"|hate|miss|help|believe|heard?|visit|give|gave|get|take|bring|call)\W+$"
)
_TURNS_TO = (
    r"\b(?:turn|look|nod|glance|wave|smile|grin|wink|bow|whisper|gesture)(?:s|ing)? (?:\w+ )?(?:to|at|towards?) "
)
_EVERYONE = re.compile(
    r"\b(?:(?:you|u) (?:both|two|three|all)|(?:both|all|each) of (?:you|u)|y'?all)\b"
    r"(?!-| (?:right|good|about|the|that|my|of)\b)"
)
_BY_ROLE = re.compile(r'(?:, (?:\w+ )?(\w{4,}) ?(?=[.!?"”]|$)|(?:^|["“]|[.!?*] )(\w{4,}),)')


@dataclass(frozen=True)
class Calling:
    """Positions among the names, in the order that the message has them."""

    called: tuple[int, ...]
    mentioned: tuple[int, ...]
    everyone: bool
    is_hearsay: bool  # it speaks of those whom it mentions, to a "you"
    roles: tuple[str, ...]  # words that stand where a name would: "tea, captain?"


def calling(message: str, names: Sequence[str]) -> Calling:
    text, patterns = fold(message), [name_pattern(fold(name)) for name in names]
    whole = [rf"\b{re.escape(fold(name))}\b" for name in names]
    one = f"(?:{'|'.join([*whole, *patterns])})"
    several = rf"{one}(?:(?:,| and| &) {one}){{0,4}}"
    opening = rf'(?:^|[.!?*,] |["“]|@)(?:{_OPENER}){{0,3}}(?>({several}))(?!{_SPOKEN_OF})'
    calls = [found.span(1) for pattern in (opening, f"{_TURNS_TO}({several})") for found in re.finditer(pattern, text)]
    for found in re.finditer(rf'{several}(?= ?(?:[.!?"”]|$))', text):
        if (
            not _AS_OBJECT.search(text[max(0, found.start() - 20) : found.start()])
            and text[: found.start()].count("*") % 2 == 0
        ):
            calls.append(found.span())

    def who(stretch: str) -> list[int]:
        """Of two who share a first name, the one whose whole name is there."""
        found = [
            (at.start(), -at.end(), index) for index, name in enumerate(patterns) if (at := re.search(name, stretch))
        ]
        return list({start: index for start, _, index in sorted(found, reverse=True)}.values())[::-1] if found else []

    called = dict.fromkeys(index for start, end in sorted(calls) for index in who(text[start:end]))
    says_you = bool(SECOND_PERSON.search(text) or re.search(r"\bur\b", text))
    spoken_of = any(
        _AS_OBJECT.search(text[max(0, at.start() - 20) : at.start()]) or re.match(_SPOKEN_OF, text[at.end() :][:40])
        for at in re.finditer(one, text)
    )
    roles = tuple(last or first for last, first in _BY_ROLE.findall(text))
    return Calling(tuple(called), tuple(who(text)), bool(_EVERYONE.search(text)), says_you and spoken_of, roles)
