"""The data of `staytrue eval memory`, and the search alone on LoCoMo."""

import json
import random
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.errors import EngineError
from engine.index.client import Index
from engine.index.entries import Entry, Query
from engine.measures import Measure, bootstrapped
from engine.research.evaluation.corpora import Dialogue
from engine.text import fold, sentence_case, words

FOLDER = Path(__file__).parent / "memory_sets"
TUNING_CHATS, TOP, UNANSWERABLE = 3, 10, 5  # the last is a category of LoCoMo's questions
OF_ONESELF = {"i", "i'm", "im", "i've", "my"}
NEAREST_MESSAGES, FARTHEST_MESSAGES = 30, 2000


@dataclass(frozen=True)
class Told:
    message: str
    reply: str
    question: str
    answer: str  # key words, with | between alternatives

    def is_in(self, text: str) -> bool:
        return any(fold(one) in fold(text) for one in self.answer.split("|"))


@dataclass(frozen=True)
class MemorySet:
    user: str
    told: list[Told]
    untold: list[str]
    small_talk: list[str]

    @classmethod
    def named(cls, which: str) -> "MemorySet":
        rows = tomllib.loads((FOLDER / f"{which}.toml").read_text(encoding="utf-8"))
        return cls(rows["user"], [Told(*row) for row in rows["told"]], rows["untold"], rows["small_talk"])

    def chat(self, dialogues: Sequence[Dialogue], seed: int) -> list[str]:
        """Messages and replies in turn: what was told, spread evenly through other people's small talk.

        Messages that tell of their writer are left out of that, or one user would have a thousand homes and jobs.
        """
        rng, count = random.Random(seed), FARTHEST_MESSAGES // 2
        pairs = (pair for one in dialogues for pair in zip(one.turns[::2], one.turns[1::2], strict=False))
        chat = [(asked, sentence_case(said)) for asked, said in pairs if OF_ONESELF.isdisjoint(words(asked))][:count]
        step = (len(chat) - NEAREST_MESSAGES // 2 - 1) / (len(self.told) - 1)
        for place, told in enumerate(rng.sample(self.told, len(self.told))):
            chat[int(place * step)] = told.message, told.reply
        return [text for pair in chat for text in pair]


def on_locomo(file: Path, which: str, embed: Callable[[list[str]], list[str]]) -> Measure:
    """For each question that has an answer, the share of its evidence among the top ten turns."""
    try:
        chats = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise EngineError(f"{file} is missing, or is not LoCoMo's JSON ({error}).") from None
    with closing(Index()) as index:
        chosen = chats[:TUNING_CHATS] if which == "tuning" else chats[TUNING_CHATS:]
        shares = [one for number, chat in enumerate(chosen) for one in _shares(index, number, chat, embed)]
    found = bootstrapped("LoCoMo's evidence among the top ten", lambda column: 100 * column.mean(), shares)
    return Measure(found.name, found.value, found.low, found.high, found.count, percent=True)


def _shares(index: Index, number: int, chat: Any, embed: Callable[[list[str]], list[str]]) -> Iterator[float]:
    turns = [turn for session in chat["conversation"].values() if isinstance(session, list) for turn in session]
    ids, texts = {turn["dia_id"]: place + 1 for place, turn in enumerate(turns)}, [_line(turn) for turn in turns]
    vectors = zip(turns, texts, embed(texts), strict=True)
    entries = [Entry(place + 1, place, turn["speaker"], text, one) for place, (turn, text, one) in enumerate(vectors)]
    index.add(number, 0, entries, 0)
    asked = [one for one in chat["qa"] if one["category"] != UNANSWERABLE and ids.keys() & set(one["evidence"])]
    for one, vector in zip(asked, embed([one["question"] for one in asked]), strict=True):
        evidence = {ids[turn] for turn in one["evidence"] if turn in ids}
        hits = index.search(number, Query(one["question"], vector, len(turns), TOP))
        yield len(evidence.intersection(hit.id for hit in hits)) / len(evidence)


def _line(turn: Any) -> str:
    return f"{turn['speaker']}: {turn['text']}"
