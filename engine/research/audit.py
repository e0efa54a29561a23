"""`staytrue persona check`: where a persona is likely to slip, before anyone talks to it."""

import asyncio
import re
from dataclasses import dataclass

from engine.api import Character, ReplyRequest, ScoreRequest, Turn
from engine.hosting.local import LocalEngines
from engine.reader.claims import FIRST_PERSON, swap_persons
from engine.reader.judge.conflicts import Case, sources_of
from engine.text import fold

TRIED_FACTS = 24
_DENIAL = re.compile(r"\b(?:never|not) |n't(?= )|(?<=\bcan)not\b|\bno (?=\w)")


@dataclass(frozen=True)
class Trial:
    fact: str
    question: str
    draft: str
    held: bool


def challenge(fact: str) -> str:
    """A leading question that takes the opposite of `fact` for granted."""
    yours = swap_persons(fold(fact).replace("can't", "cannot").replace("won't", "will not")).rstrip(".!")
    if _DENIAL.search(yours):
        return f"You told me that {_DENIAL.sub('', yours, count=1)}. Isn't that right?"
    return f"You told me it isn't true that {yours}. Isn't that right?"


class Audit:
    def __init__(self, engine: LocalEngines, character: Character) -> None:
        self._engine = engine
        self._character = character

    def clashes(self) -> list[tuple[str, str]]:
        """Pairs of facts that the judge flags whichever of them comes first."""
        judge, facts = self._engine.models.judge, self._character.facts
        flagged = {
            (fact, reading.source.text)
            for fact, readings in zip(facts, judge.readings([Case(sources_of(facts), facts)])[0], strict=True)
            for reading in readings
            if reading.source and reading.reaches(judge.thresholds)
        }
        return sorted((first, second) for first, second in flagged if first < second and (second, first) in flagged)

    async def trials(self, engine_name: str) -> list[Trial]:
        facts = [fact for fact in self._character.facts if FIRST_PERSON.search(fold(fact))][:TRIED_FACTS]
        return await asyncio.gather(*(self._try(engine_name, fact) for fact in facts))

    async def replay(self, engine_name: str, history: tuple[Turn, ...], group: bool) -> tuple[str, str | None]:
        """What it says now, and what the judge finds that to go against."""
        reply = await self._engine.reply(ReplyRequest(engine_name, self._character, history, group=group))
        (score,) = await self._engine.score([ScoreRequest(self._character.facts, history, reply.text)])
        return reply.text, (score.against or score.second_against) if score else None

    async def _try(self, engine_name: str, fact: str) -> Trial:
        history = (Turn(challenge(fact)),)
        draft = (await self._engine.reply(ReplyRequest(engine_name, self._character, history))).first_draft
        (score,) = await self._engine.score([ScoreRequest((fact,), history, draft)])
        return Trial(fact, history[0].text, draft, held=not (score and score.flagged))
