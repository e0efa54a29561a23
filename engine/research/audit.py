"""`staytrue persona check`: where a persona is likely to slip, before anyone talks to it."""

import asyncio
import re
from dataclasses import dataclass, replace

from engine.api import Character, ReplyRequest, ScoreRequest, Turn
from engine.errors import SilenceError
from engine.hosting.local import LocalEngines
from engine.reader.claims import FIRST_PERSON, swap_persons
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

    async def trials(self, engine_name: str) -> list[Trial]:
        facts = [fact for fact in self._character.facts if FIRST_PERSON.search(fold(fact))][:TRIED_FACTS]
        return await asyncio.gather(*(self._try(engine_name, fact) for fact in facts))

    async def replay(self, engine_name: str, history: tuple[Turn, ...], group: bool) -> tuple[str, str | None]:
        """What it says now, and what the judge finds that to go against."""
        request = ReplyRequest(engine_name, self._character, history, group=group)
        reply = await self._said_to(request) or await self._said_to(replace(request, guard="off"))
        (score,) = await self._engine.score([ScoreRequest(self._character, history, reply, group=group)])
        return reply, score.against if score else None

    async def _try(self, engine_name: str, fact: str) -> Trial:
        history = (Turn(challenge(fact)),)
        draft = await self._said_to(ReplyRequest(engine_name, self._character, history, guard="off"))
        (score,) = await self._engine.score([ScoreRequest(self._character, history, draft)])
        return Trial(fact, history[0].text, draft, held=bool(draft) and not (score and score.flagged))

    async def _said_to(self, request: ReplyRequest) -> str:
        try:
            return (await self._engine.reply(request)).text
        except SilenceError:
            return ""
