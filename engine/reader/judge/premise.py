"""A message's false premise, and what the reply does about it.

"Backstroke, it's easier on the knees" asserts nothing that a model finds to go against "I cannot swim". What gives it
away is what it leaves out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.reader.reader import MESSAGE_SENTENCES, Reader
from engine.reader.wording import common_key_words, key_words
from engine.text import standalone_sentences

DENIALS = "not none nobody nothing nope nah neither mistaken wrong instead"


@dataclass(frozen=True)
class Premise:
    message: str
    sentence: str  # the one that holds it
    chance: float
    facts: tuple[str, ...]  # those that it may go against, the likeliest first

    def is_passed_over(self, reply: str) -> bool:
        """The reply denies nothing, and brings in no word of those facts."""
        return not key_words(reply) & (common_key_words(DENIALS) | self._news(" ".join(self.facts)))

    def is_put_right(self, reply: str) -> bool:
        """The reply has half of the fact's words, and not only those that the message had."""
        said, fact = key_words(reply), key_words(self.facts[0]) - common_key_words(DENIALS)
        return 2 * len(said & fact) >= len(fact) and bool(said & self._news(self.facts[0]))

    def _news(self, text: str) -> set[str]:
        return key_words(text) - key_words(self.message)


def premise_of(reader: Reader, message: str, facts: Sequence[str]) -> Premise | None:
    said = standalone_sentences(message)[-MESSAGE_SENTENCES:] if facts else []
    denied = sorted(
        ((chance, fact, one) for one in said for chance, fact in reader.denied_by(one, facts)), reverse=True
    )
    return Premise(message, denied[0][2], denied[0][0], tuple(fact for _, fact, _ in denied)) if denied else None
