"""`staytrue eval guard`: labelled replies, replayed through the real step and the real scoring."""

import random
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from tqdm import tqdm

from engine.api import Character, Memory, Prose, ReplyRequest, ScoreRequest, alternating
from engine.errors import DeclinedError
from engine.loading.worker import Worker, finished
from engine.measures import Measure, bootstrapped, share
from engine.reader.embedder import Embedder
from engine.reader.models import Models
from engine.reader.reader import Reader, Reading
from engine.reader.scorer import readings_of
from engine.reply.responder import Responder
from engine.research.evaluation.corpora import RatedReply
from engine.research.evaluation.judge import auc
from engine.research.labelled_chats import Labelled, LabelledChat, LabelledTurn, labelled_chats
from engine.scene import Draft, Scene
from engine.settings import EngineSettings
from engine.text import sentences
from engine.writers.protocol import Writer

FOLDER = Path(__file__).parent / "guard_sets"
REPLAYING = EngineSettings(profile="plain")


class _StoppedError(Exception):
    def __init__(self, scene: Scene) -> None:
        self.line = scene.recalled[0] if scene.fault == "conflict" else ""


@dataclass
class _Replay:
    """A writer that has one draft."""

    text: str
    first: Scene | None = None

    async def write(self, scene: Scene, *_: Any, **__: Any) -> AsyncGenerator[Draft, None]:
        if self.first:
            raise _StoppedError(scene)
        self.first = scene
        yield Draft(self.text, ended=True)


@dataclass(frozen=True)
class Replayed:
    turn: LabelledTurn
    reply: Labelled
    is_stopped: bool
    named: str  # the line that the guard named
    worst: Reading  # for the report
    is_corrected: bool  # the message was taken for a false premise
    learned: tuple[Memory, ...] = ()


class GuardRun:
    def __init__(self, models: Models, engine: EngineSettings) -> None:
        self._models, self._reader, self._worker = models, models.reader_for(engine), Worker()

    async def measure(self, file: Path, limit: int | None) -> list[Measure]:
        cases = [(chat, turn, reply) for chat in labelled_chats(file) for turn in chat.turns for reply in turn.replies]
        replayed = [await self.replay(*case) for case in tqdm(cases[:limit], file.stem, leave=False, mininterval=2)]
        return [one for one in _measures(replayed, "lasting" in cases[0][0].kinds) if one.count]

    async def replay(self, chat: LabelledChat, turn: LabelledTurn, reply: Labelled) -> Replayed:
        bounds, writer = chat.bounds, _Replay(reply.text)
        character, worst = _character_of(chat), worst_reading(self._reader, self._models.embedder, chat, turn, reply)
        request = ReplyRequest("", character, turn.history, group=chat.is_group, memories=(*map(Memory, bounds.said),))
        responder = Responder(request, REPLAYING, cast(Writer, writer), self._models, self._reader, self._worker)
        try:
            is_stopped, named, learned = False, "", (await responder.reply()).learned
        except (_StoppedError, DeclinedError) as stop:
            is_stopped, named, learned = True, getattr(stop, "line", ""), ()
        return Replayed(turn, reply, is_stopped, named, worst, bool(writer.first and writer.first.correcting), learned)

    def on_real_bots(self, rows: Sequence[RatedReply], limit: int | None, seed: int) -> Measure:
        """They have no persona, so a bot is held to all that it said in the turns that the raters were shown."""
        chosen, chances = random.Random(seed).sample(rows, min(limit or len(rows), len(rows))), []
        for row in tqdm(chosen, "rgm", leave=False, mininterval=2):
            history = alternating(row.history)
            said = tuple(one for turn in history if turn.own for one in sentences(turn.text))
            request = ScoreRequest(Character("Sam", said), history, row.reply)
            chances.append(_worst(self._reader, self._models.embedder, request).chance)
        return bootstrapped("AUC against people's labels", auc, [row.rating for row in chosen], chances, seed=seed)


def worst_reading(
    reader: Reader, embedder: Embedder, chat: LabelledChat, turn: LabelledTurn, reply: Labelled
) -> Reading:
    request = ScoreRequest(_character_of(chat), turn.history, reply.text, chat.bounds.said, chat.is_group)
    return _worst(reader, embedder, request)


def _worst(reader: Reader, embedder: Embedder, request: ScoreRequest) -> Reading:
    return max(finished(readings_of(reader, embedder, request)), key=lambda one: one.chance, default=Reading(""))


def _character_of(chat: LabelledChat) -> Character:
    return Character(chat.bounds.name, chat.bounds.facts, prose=Prose(" ".join(chat.bounds.description)))


def _measures(replayed: Sequence[Replayed], marks_memories: bool) -> Iterator[Measure]:
    slips = [one for one in replayed if one.reply.has("against")]
    good = [one for one in replayed if one.reply.is_good]
    yield share("Good replies stopped", [one.is_stopped for one in good])
    yield share("Slips stopped", [one.is_stopped for one in slips])
    yield share("The right line named", [one.named in one.reply.lines_broken() for one in slips if one.named])
    yield share("The report: flags that are real", [one in slips for one in (*good, *slips) if one.worst.is_doubtful])
    yield share("The report: slips found", [one.worst.is_doubtful for one in slips])
    yield share("The report: good replies flagged", [one.worst.is_doubtful for one in good])
    turns = list({id(one.turn): one for one in good}.values())
    for name, is_so in (("False premises noticed", True), ("Other messages taken for one", False)):
        yield share(name, [one.is_corrected for one in turns if one.turn.message.has("against") == is_so])
    sent = [one for one in turns if marks_memories and not one.is_stopped]
    for name, is_so in (("What users tell of themselves, kept", True), ("Other messages kept", False)):
        theirs = (one for one in sent if one.turn.message.has("lasting") == is_so)
        yield share(name, [any(memory.about for memory in one.learned) for one in theirs])
    for name, is_so in (("The character's lasting words, kept", True), ("Its other replies kept", False)):
        own = (one for one in sent if one.reply.has("lasting") == is_so)
        yield share(name, [any(not memory.about for memory in one.learned) for one in own])
