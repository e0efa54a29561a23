"""What the speed benchmarks share: a character, a short chat, and replies of a fixed length."""

import time
from dataclasses import dataclass, replace
from typing import Any

from engine.api import Character, Reply, ReplyRequest, Turn
from engine.hosting.local import LocalEngines
from engine.research.labelled_chats import labelled_chats
from engine.research.training.lesson_files import LESSONS
from engine.s1 import decoding
from engine.settings import EngineSettings, HostSettings
from engine.speakers import load_speaker

REPLY_TOKENS = 24
ODILE = Character(
    "Odile",
    (
        "I keep the lighthouse on Gannet Rock.",
        "I have never been married.",
        "I have a one-eyed cat called Admiral.",
        "I drink my tea black, and I hate coffee.",
        "I collect messages in bottles.",
        "I play the accordion badly.",
    ),
    "Dry, weathered, secretly glad of company.",
)
EARLIER = (
    (
        "Good evening! The ferry was very late and the crossing was rough.",
        "It usually is in this wind. Sit by the stove.",
    ),
    ("Thanks. Is it always this foggy out here at this time of the year?", "From October until spring, more or less."),
    (
        "That must make for some long and rather quiet evenings indoors.",
        "Quiet suits me, and there is always brass to polish.",
    ),
    ("The village on the mainland looked almost empty this afternoon.", "Most of them are out with the herring boats."),
)
# Each touches a fact, so that recall gives the worlds different endings.
QUESTIONS = (
    "Before it gets too late, do tell me what that cat of yours gets up to all day long.",
    "The stairs looked endless from the jetty. What is the best part of keeping the lighthouse, would you say?",
    "There is a whole shelf of bottles over there. Which of your messages in bottles is the strangest?",
    "Somebody on the ferry mentioned some music at night. When did you first take up playing the accordion?",
)


def new_engine(shared: HostSettings | None = None, **settings: Any) -> tuple[LocalEngines, list[Any]]:
    """An engine whose every draft is exactly 24 tokens long, and a list that will hold its speaker."""
    decoding.WIND_DOWN_SHARE = 1
    loaded = []

    def load(*arguments: Any) -> Any:
        speaker = load_speaker(*arguments)
        speaker.banned_tokens |= speaker.stop_tokens
        loaded.append(speaker)
        return speaker

    chat = EngineSettings(max_tokens=REPLY_TOKENS, seed=0, **settings)
    return LocalEngines(shared or HostSettings(), {"chat": chat}, load=load), loaded


@dataclass
class Chat:
    """No two chats share more than the persona."""

    engine: LocalEngines
    number: int

    def __post_init__(self) -> None:
        turns = [turn for theirs, own in EARLIER[:1] for turn in (Turn(theirs), Turn(own, own=True))]
        turns[0] = Turn(f"{self.number} {turns[0].text}")
        self.request = ReplyRequest("chat", ODILE, tuple(turns), conversation=self.number)

    async def turn(self) -> tuple[float, Reply]:
        question = QUESTIONS[(self.number + len(self.request.history) // 2) % len(QUESTIONS)]
        self.asked = replace(self.request, history=(*self.request.history, Turn(question)))
        started = time.perf_counter()
        reply = await self.engine.reply(self.asked)
        seconds = time.perf_counter() - started
        self.request = replace(self.asked, history=(*self.asked.history, Turn(reply.text, own=True)))
        return seconds, reply


def lesson_turns() -> list[Turn]:
    """Ordinary messages and their replies, by turns."""
    asked = (turn for chat in labelled_chats(LESSONS / "chats" / "everyday.txt") for turn in chat.turns)
    return [one for turn in asked for one in (Turn(turn.message.text), Turn(turn.replies[0].text, own=True))]
