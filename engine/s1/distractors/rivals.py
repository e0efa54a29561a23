"""A fact's rival is a sentence that contradicts it. The speaker writes each once."""

import asyncio
import hashlib
from collections.abc import Iterable
from contextlib import suppress

from platformdirs import user_cache_path

from engine.files import write_whole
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
FOLDER = user_cache_path("staytrue", appauthor=False) / "rivals"


class Rivals:
    """Each is kept in a file, by its model and its fact, so that an edit costs only the facts that it changes."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._model = writer, writer.description
        self._unsaved: dict[str, str] = {}

    async def of(self, facts: Iterable[str]) -> Facts:
        """A fact has none if the model only says it again."""
        rivals = [await self._rival(fact) for fact in list(facts)[:MOST_FACTS]]
        return tuple(filter(None, rivals))

    async def _rival(self, fact: str) -> str:
        if fact in self._unsaved:
            return self._unsaved[fact]
        file = FOLDER / hashlib.sha256(repr((self._model, INSTRUCTION, fact)).encode()).hexdigest()[:32]
        with suppress(OSError):
            return await asyncio.to_thread(file.read_text, "utf-8")
        answer = await self._writer.answer(INSTRUCTION, f'"{fact}" becomes:', RIVAL_TOKENS)
        first = "".join(sentences(answer.rpartition("becomes:")[2].strip().strip('"'))[:1])
        rival = "" if fold(fact).rstrip(".") in fold(first) else first
        try:
            FOLDER.mkdir(parents=True, exist_ok=True)
            await asyncio.to_thread(write_whole, file, rival.encode())
        except OSError:
            self._unsaved[fact] = rival
        return rival
