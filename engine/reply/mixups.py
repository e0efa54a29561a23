"""Keeps what is true of castmates and of the people's parts apart from what is true of the character."""

import re
from dataclasses import dataclass

from engine.api import ReplyRequest
from engine.judge.embedder import Embedder
from engine.reading.claims import FIRST_PERSON, SECOND_PERSON
from engine.reading.reader import Reading
from engine.reading.wording import key_words
from engine.text import as_name, fold, without_actions

# Cosines to another's fact, and how much further any of the character's own must be.
ASSUMED, BORROWED, MARGIN = 0.4, 0.55, 0.12
_YOURS = re.compile(r"\b(?:your|ur) (?:own |old |little |poor )?(\w{3,})")
_OF_YOU = re.compile(r"\b(?:you|u|your|ur|youre)\b")
_EVERYONE_HAS = key_words(
    """name life day night morning evening time way work job home place room bed favourite favorite best worst first
    last thought idea opinion advice story plan dream mind heart voice face eyes hair skin hand finger arm leg feet head
    body friend family mother father age turn side drink food tea coffee dinner"""
)


@dataclass(frozen=True)
class Mixup:
    truth: str  # as the character would put it
    thing: str = ""  # what the message calls "your ..."


class Mixups:
    """Made anew for each turn."""

    def __init__(self, embedder: Embedder, request: ReplyRequest) -> None:
        self._nearest, self._own = embedder.nearest, request.character
        self._theirs = [
            (as_name(one.name), fact) for one in (*request.castmates, *request.players) for fact in one.facts
        ]
        self._names = {as_name(one.name) for one in request.castmates}
        self._asker = as_name(request.history[-1].author)
        embedder.embed_authored([fact for one in request.castmates for fact in one.facts])
        self.assumed = self._assumed_by(fold(request.history[-1].text)) if self._theirs else None

    def is_borrowed(self, reading: Reading) -> bool:
        """Whether the character says another's fact of itself. "I have never flown one" and "I like yours" pass."""
        said = fold(without_actions(reading.sentence))
        if not (self._theirs and FIRST_PERSON.search(said)):
            return False
        if (
            self.assumed
            and (thing := self.assumed.thing)
            and re.search(rf"(?<!not )(?<!n't )\bmy (?:\w+ )?{thing}\b", said)
        ):
            return True
        if not (reading.lasting or self.assumed) or SECOND_PERSON.search(said):
            return False
        found = self._nearer_to_theirs(said, ASSUMED if self.assumed else BORROWED)
        return bool(found) and not any(self._sets_apart(said, *one) for one in found)

    def _assumed_by(self, message: str) -> Mixup | None:
        own = _EVERYONE_HAS | key_words(" ".join([*self._own.facts, self._own.prose.description]))
        for thing in _YOURS.findall(message):
            if (stem := key_words(thing) - own) and (
                owner := next((who for who, fact in self._theirs if stem <= key_words(fact)), "")
            ):
                whose = "yours" if owner == self._asker else f"{owner}'s"
                return Mixup(f"The {thing} is {whose}, not mine.", thing)
        unnamed = re.sub(rf"\b{re.escape(fold(self._own.name))}\b", "", message)
        for who, fact in self._nearer_to_theirs(unnamed, ASSUMED) if _OF_YOU.search(message) else ():
            if who in self._names and fold(who) not in message and (key_words(message) & key_words(fact)) - own:
                return Mixup(f"You must be thinking of {who}, because that is not true of me.")
        return None

    def _nearer_to_theirs(self, text: str, least: float) -> list[tuple[str, str]]:
        least = max(least, self._nearest(text, self._own.facts, 1)[0][1] + MARGIN)
        return [self._theirs[index] for index, _ in self._nearest(text, [fact for _, fact in self._theirs], 1, least)]

    @staticmethod
    def _sets_apart(said: str, who: str, fact: str) -> bool:
        return fold(who) in said or "not" in key_words(said) ^ key_words(fact)
