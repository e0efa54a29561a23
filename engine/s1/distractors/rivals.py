"""A fact's rival is a sentence that contradicts it. The speaker writes each once."""

from collections.abc import Iterable

from cachetools import LRUCache

from engine.s1.distractors.bundled import Facts
from engine.text import fold, sentences
from engine.writers.protocol import Writer

# Asked for a fact's "opposite", the default model mostly says the fact again.
INSTRUCTION = """\
You play a game of lies. You are given a true sentence, and answer with one short lie on the same subject. Change its \
most important details, so that both cannot be true. Answer with the lie alone.

"I have never left Norway." becomes: I travel abroad all the time.
"My son Theo is a dentist." becomes: My daughter Anna is a pilot.
"I live alone in a windmill." becomes: I live with my family in a city flat.
"I am thirty years old." becomes: I am seventy-eight years old.
"I love olives, and I hate jazz." becomes: I hate olives, and I love jazz."""
RIVAL_TOKENS = 32
MOST_FACTS = 12  # at once
KEPT_RIVALS = 4096


class Rivals:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._written: LRUCache[str, str] = LRUCache(KEPT_RIVALS)

    async def of(self, facts: Iterable[str]) -> Facts:
        """A fact has none if the model only says it again, or follows no instructions."""
        rivals = [await self._rival(fact) for fact in list(facts)[:MOST_FACTS]]
        return tuple(filter(None, rivals))

    async def _rival(self, fact: str) -> str:
        if fact not in self._written:
            answer = await self._writer.answer(INSTRUCTION, f'"{fact}" becomes:', RIVAL_TOKENS)
            first = "".join(sentences(answer.rpartition("becomes:")[2].strip().strip('"'))[:1])
            self._written[fact] = "" if fold(fact).rstrip(".") in fold(first) else first
        return self._written[fact]
