"""Keeps what is true of castmates and of people apart from what is true of the character."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from engine.api import Character, ReplyRequest
from engine.checks.relatives import takes_a_relative
from engine.reader.claims import FIRST_PERSON, SECOND_PERSON
from engine.reader.embedder import Embedder
from engine.reader.questions import asks_to_remember
from engine.reader.reader import Reading
from engine.reader.wording import common_key_words, key_words
from engine.text import as_name, fold, without_actions

# Cosines to another's fact, and how much further any of the character's own must be.
ASSUMED, BORROWED, MARGIN = 0.4, 0.55, 0.12
_YOURS = re.compile(
    r"\b(?:your|ur|(?:you|u) (?:had|got|own|get|keep) (?:the|that)) (?:own |old |little |poor )?(\w{3,})"
)
_HAS = re.compile(r"\bi(?:'ve| have| had)(?: got| had)? (?:an?|the|one) (\w{3,})")
_BELONGS = re.compile(r"\b(?:her|his|its|my|their) (?:own |old )?(\w+)", re.IGNORECASE)
_MINE = re.compile(r"(?<!not )(?<!n't )\bmy (?:own |old |little |poor )?(\w{3,})")
RECENT_TURNS = 24
_OF_YOU = re.compile(r"\b(?:you|u|your|ur|youre)\b")
_EVERYONE_HAS = """\
    name life day night morning evening time way work job home place room bed favourite favorite best worst first
    last thought idea opinion advice story plan dream mind heart voice face eyes hair skin hand finger arm leg feet head
    body friend family mother father age turn side drink food tea coffee dinner"""


@dataclass(frozen=True)
class Mixup:
    truth: str  # as the character would put it
    thing: str = ""  # what the message calls "your ..."


class Mixups:
    """Made anew for each turn."""

    def __init__(self, embedder: Embedder, request: ReplyRequest) -> None:
        self._nearest, self._request, self._own = embedder.nearest, request, request.character
        self._theirs = [
            (as_name(one.name), fact) for one in (*request.castmates, *request.players) for fact in one.facts
        ]
        self._names = {as_name(one.name) for one in request.castmates}
        self._own_words = common_key_words(_EVERYONE_HAS) | key_words(
            " ".join([*self._own.facts, _belongings(self._own)])
        )
        self._owned = [(as_name(one.name), _belongings(one)) for one in request.castmates]
        self._described = [(as_name(one.name), one.prose.description) for one in request.castmates]
        recent = (turn for turn in request.history[-RECENT_TURNS:] if request.group and turn.user and not turn.own)
        self._told = [(as_name(turn.author), thing) for turn in recent for thing in _MINE.findall(fold(turn.text))]
        self._asker = as_name(request.history[-1].author)
        embedder.embed_authored([fact for one in request.castmates for fact in one.facts])
        self.assumed = self._assumed_by(fold(request.history[-1].text)) if self._theirs or self._told else None

    def is_borrowed(self, reading: Reading) -> bool:
        """Whether the character says another's fact of itself. "I have never flown one" and "I like yours" pass."""
        if self._takes_a_users_relation(reading.sentence):
            return True
        said = fold(without_actions(reading.sentence))
        if not ((self._theirs or self._told) and FIRST_PERSON.search(said)):
            return False
        asked_about = self.assumed and self.assumed.thing
        for thing in (*_MINE.findall(said), *_HAS.findall(said)):
            if thing == asked_about or self._owner_of(thing, self._theirs):
                return True
        if not (reading.lasting or self.assumed) or SECOND_PERSON.search(said):
            return False
        found = self._nearer_to_theirs(said, ASSUMED if self.assumed else BORROWED)
        return bool(found) and not any(self._sets_apart(said, *one) for one in found)

    def _takes_a_users_relation(self, sentence: str) -> bool:
        """Only when asked who said so. In a card that it is asked to write, those words are right."""
        request = self._request
        said = [turn.text for turn in (*request.earlier, *request.history) if not turn.own]
        said += [memory.text for memory in request.memories if memory.about]
        return asks_to_remember(request.history[-1].text) and takes_a_relative(sentence, self._own, said)

    def _assumed_by(self, message: str) -> Mixup | None:
        for thing in _YOURS.findall(message):
            is_near_both = key_words(thing) <= key_words(self._own.prose.description)
            claims = [*self._theirs, *self._told, *self._owned, *(() if is_near_both else self._described)]
            if owner := self._owner_of(thing, claims):
                # A small model turns "yours, not mine" round.
                return Mixup(f"I have no {thing}." + f" That is {owner}'s." * (owner != self._asker), thing)
        unnamed = re.sub(rf"\b{re.escape(fold(self._own.name))}\b", "", message)
        for who, fact in self._nearer_to_theirs(unnamed, ASSUMED) if _OF_YOU.search(message) else ():
            if (
                who in self._names
                and fold(who) not in message
                and (key_words(message) & key_words(fact)) - self._own_words
            ):
                return Mixup(f"You must be thinking of {who}, because that is not true of me.")
        return None

    def _owner_of(self, thing: str, texts: Iterable[tuple[str, str]]) -> str:
        stem = key_words(thing) - self._own_words
        return next((who for who, text in texts if stem and stem <= key_words(text)), "")

    def _nearer_to_theirs(self, text: str, least: float) -> list[tuple[str, str]]:
        least = max(least, self._nearest(text, self._own.facts, 1)[0][1] + MARGIN)
        return [self._theirs[index] for index, _ in self._nearest(text, [fact for _, fact in self._theirs], 1, least)]

    @staticmethod
    def _sets_apart(said: str, who: str, fact: str) -> bool:
        return fold(who) in said or "not" in key_words(said) ^ key_words(fact)


def _belongings(character: Character) -> str:
    return " ".join(_BELONGS.findall(character.prose.description))
