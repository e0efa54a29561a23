"""A fact's rival is a sentence that contradicts it. The speaker writes each once."""

import asyncio
import hashlib
from collections.abc import Iterable
from contextlib import suppress

from engine.files import CACHE, write_whole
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
FOLDER = CACHE / "rivals"


class Rivals:
    """Each is kept in a file, by its model and its fact, so that an edit costs only the facts that it changes."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._model = writer, writer.description
        self._known: dict[str, str] = {}

    async def of(self, facts: Iterable[str]) -> Facts:
        """A fact has none if the model only says it again."""
        wanted = list(facts)[:MOST_FACTS]
        for fact in wanted:
            if fact not in self._known:
                self._known[fact] = await self._rival(fact)
        return tuple(filter(None, map(self._known.get, wanted)))

    async def _rival(self, fact: str) -> str:
        file = FOLDER / hashlib.sha256(repr((self._model, INSTRUCTION, fact)).encode()).hexdigest()[:32]
        with suppress(OSError):
            return await asyncio.to_thread(file.read_text, "utf-8")
        answer = await self._writer.answer(INSTRUCTION, f'"{fact}" becomes:', RIVAL_TOKENS)
        first = "".join(sentences(answer.rpartition("becomes:")[2].strip().strip('"'))[:1])
        rival = "" if fold(fact).rstrip(".") in fold(first) else first
        with suppress(OSError):  # it is then written again after a restart
            FOLDER.mkdir(parents=True, exist_ok=True)
            await asyncio.to_thread(write_whole, file, rival.encode())
        return rival
