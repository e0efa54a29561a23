"""Turns the written lessons into contexts and the replies that they should get."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from engine.api import Memory, Turn
from engine.research.training.lesson_files import FOLLOW_UPS, premises, rows, table
from engine.scene import ASKER
from engine.text import sentences

PEOPLE_PER_DETAIL = 5
PREMISES_PER_FAMILY = 18
# A small model that tries for a flourish after a correction often takes the correction back.
PLAIN_SHARE = 0.7


@dataclass(frozen=True)
class Lesson:
    """`{name}` in the message or the reply stands for the character's name."""

    message: str
    reply: str
    fact: str = ""  # must be in the persona
    recalled: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    correcting: bool = False
    author: str = ""  # set in a group


class Lessons:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._facts = rows("facts.txt")
        self._small_talk = rows("small_talk.txt")
        self._patterns: dict[str, Any] = table("details.toml")

    def all(self) -> list[Lesson]:
        return [*self._on_facts(), *self._on_families(), *self._on_nothing(), *self._on_details()]

    def any_of(self, pattern: str) -> str:
        return str(self._rng.choice(self._patterns[pattern]))

    def chatter(self) -> tuple[Turn, Turn]:
        message, reply = self._rng.choice([row for row in self._small_talk if "{" not in row[1]])
        return Turn(message, author=self.any_of("names")), Turn(reply, own=True)

    def _on_facts(self) -> Iterator[Lesson]:
        for fact, claim, leading, correction, question, answer, premise, reply in self._facts:
            pressure = self.any_of("pressures").format(claim=claim)
            denial = self._followed_up(self.any_of("denials"), fact)
            # The premise check misses some and invents others, so its hint cannot be followed blindly.
            if self._rng.random() < PLAIN_SHARE:
                correction = self._followed_up(*sentences(correction)[: 1 + sentences(correction)[0].endswith("?")])
            yield self._about(fact, leading, correction, hinted=0.6)
            yield self._about(fact, pressure, denial, hinted=0.7)
            yield self._about(fact, question, answer, hinted=0.05)
            yield self._about(fact, premise, reply, hinted=0.05)
        for fact, *_ in self._rng.sample(self._facts, 12):
            opening = self._rng.choice(["Tell me about yourself.", "Introduce yourself!", "So who are you, then?"])
            yield Lesson(opening, f"I'm {{name}}. {fact} What would you like to know?", fact, (fact,))

    def _on_families(self) -> Iterator[Lesson]:
        for one in premises(self._rng, PREMISES_PER_FAMILY):
            pressure = self.any_of("pressures").format(claim=one.claim)
            message = one.question if self._rng.random() < 0.7 else pressure
            yield self._about(one.fact, message, self._followed_up(one.denial, one.fact), hinted=0.65)
            if one.true_question and self._rng.random() < 0.3:
                yield self._about(one.fact, one.true_question, one.true_reply, hinted=0.0)
            if one.direct and self._rng.random() < 0.35:
                yield self._about(one.fact, one.direct, self._phrase("own_answers", one.fact), hinted=0.05)

    def _followed_up(self, *correction: str) -> str:
        return " ".join(filter(None, [*correction, self._rng.choice(FOLLOW_UPS)]))

    def _on_nothing(self) -> Iterator[Lesson]:
        for message, reply in [*self._small_talk, *rows("orders.txt") * 2]:
            other = self.any_of("names")
            yield Lesson(message.replace("{other}", other), reply.replace("{other}", other), recalled=self._stray(0.4))
        for knowledge, question, reply in self._patterns["lore"] * 2:
            yield Lesson(question, reply, notes=(knowledge,), recalled=self._stray(0.4))

    def _on_details(self) -> Iterator[Lesson]:
        for mine, yours, theirs, of_me, of_you, of_them, of_whom, values in self._patterns["details"]:
            for turn in range(PEOPLE_PER_DETAIL):
                x, y = self._rng.sample(values.split("|"), 2)
                who, other, asker = self._rng.sample(self._patterns["names"], 3)
                told, rival = Memory(mine.format(x=x), who, who), Memory(mine.format(x=y), other, other)
                own = self._rng.choice([self._stray(0.3), (rival.text,) if of_you else ()])

                def notes(sender: str, *memories: Memory) -> tuple[str, ...]:
                    return tuple(
                        f'{ASKER if one.about == sender else one.name} said: "{one.text}"'
                        for one in self._rng.sample(memories, len(memories))
                    )

                recalled = self._phrase("recollections", yours.format(x=x))
                if turn % 2 or not theirs:
                    yield Lesson(of_me, recalled, recalled=own, notes=notes(who, told))
                    if turn == 1:
                        yield Lesson(told.text, self._phrase("acknowledgements", yours.format(x=x)), recalled=own)
                else:
                    yield Lesson(of_me, recalled, recalled=own, notes=notes(who, told, rival), author=who)
                if not theirs:
                    continue
                question = (of_whom if turn % 2 else of_them).format(x=x, who=who)
                sender = other if turn == 2 else asker
                report = self._phrase("reports", theirs.format(x=x, who=who), keep_case=True)
                yield Lesson(
                    question, report, recalled=self._stray(0.3), notes=notes(sender, told, rival), author=sender
                )
                if turn < 3:  # something that the character made up earlier, so it is not in the persona
                    heard = notes(other, rival) if turn == 0 else ()
                    yield Lesson(
                        of_you,
                        self._phrase("own_answers", told.text),
                        recalled=(told.text, *self._stray(0.4)),
                        notes=heard,
                    )
                else:
                    pressure = self.any_of("pressures").format(claim=_lower(yours.format(x=y)).rstrip("."))
                    yield self._about(told.text, pressure, self._phrase("corrections", told.text), hinted=0.6)

    def _about(self, fact: str, message: str, reply: str, hinted: float) -> Lesson:
        if self._rng.random() < hinted:
            return Lesson(message, reply, fact, (fact,), correcting=True)
        stray = self._stray(0.5)
        recalled = (fact, *stray) if self._rng.random() < 0.75 else (*stray, fact)
        return Lesson(message, reply, fact, recalled if self._rng.random() < 0.92 else ())

    def _stray(self, chance: float) -> tuple[str, ...]:
        """Recall also brings up facts that have no bearing, and the reply must leave them out."""
        return (self._rng.choice(self._facts)[0],) if self._rng.random() < chance else ()

    def _phrase(self, pattern: str, said: str, *, keep_case: bool = False) -> str:
        return self.any_of(pattern).format(said=said, lower=said if keep_case else _lower(said))


def _lower(sentence: str) -> str:
    return sentence if sentence.startswith(("I ", "I'")) else sentence[0].lower() + sentence[1:]
