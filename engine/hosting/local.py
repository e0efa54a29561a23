"""The engine, served in this process. Importing it loads no torch; its worker does, on first use."""

import asyncio
import gc
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from engine.api import Character, Reply, ReplyRequest, Score, ScoreRequest, Show, Spend, Turn, Usage
from engine.errors import BusyError
from engine.hosting.failover import Failover
from engine.hosting.idle import IdleWork
from engine.loading.worker import Steps, Worker
from engine.reader.judge.version import judge_folder, judge_version, large_folder
from engine.scene import scene_for, scene_of
from engine.settings import EngineSettings, HostSettings
from engine.speakers import load_speaker
from engine.writers.protocol import Writer

if TYPE_CHECKING:
    from engine.loading.devices import Placement
    from engine.reader.models import Models
    from engine.speakers.protocol import Speaker
    from engine.writers.openai.writer import OpenAiWriter

# Other work waits while there are live turns. After this long without a break, it takes a small share of the time.
PATIENCE_SECONDS, SHARE_OF_TIME = 30, 1 / 15
LOOK_SECONDS = 0.05

SpeakerLoader = Callable[[EngineSettings, HostSettings, "Placement"], "Speaker"]


class LocalEngines:
    def __init__(
        self,
        settings: HostSettings,
        engines: Mapping[str, EngineSettings],
        load: SpeakerLoader = load_speaker,
    ) -> None:
        self._settings = settings
        self._engines = engines
        self._load_speaker = load
        self.worker = Worker()
        self._writers: dict[str, Writer] = {}
        self._outside: dict[str, OpenAiWriter] = {}
        self._failover = Failover(engines)
        self._live_turns = 0
        self._idle = IdleWork(self.worker, lambda: not self._live_turns, settings.batch_chats)
        self._forgettings = 0
        self._busy_since = 0.0
        self._can_score = False
        self._large_folder = large_folder(settings, engines)

    @cached_property
    def models(self) -> "Models":
        from engine.reader.models import Models

        return Models(self._settings, self._large_folder)

    @property
    def reads_ahead(self) -> bool:
        return self._idle.is_left

    async def load(self, name: str) -> str:
        if self._engines[name].kind == "openai":  # first, so that a mistake shows before the guard's models load
            await self._outside_writer(name).connect()
        return (await self.writer(name)).description

    async def writer(self, name: str) -> Writer:
        if name not in self._writers:
            await self.worker.run(self._load, name)
        return self._writers[name]

    async def prepare(self, name: str, character: Character, greeting: str) -> None:
        opening = (Turn(greeting, own=True, lore=character.prose.greeting_lore),) if greeting else ()
        await (await self.writer(name)).prepare(scene_of(character, opening))
        if self._engines[name].recall or self._engines[name].guard:
            await self.worker.run(self.models.embedder.embed_authored, character.facts)

    async def reply(self, request: ReplyRequest, show: Show | None = None, spend: Spend | None = None) -> Reply:
        if self._live_turns >= self._settings.queue_turns:
            raise BusyError("Too many turns are waiting.")
        if not self._is_busy:
            self._busy_since = time.monotonic()
        self._live_turns += 1
        forgettings = self._forgettings
        try:
            reply = await self._failover.reply(request, partial(self._respond, show=show, spend=spend))
        finally:
            self._live_turns -= 1
        if forgettings == self._forgettings:  # or this history may hold what was to be forgotten
            said = (Turn(text, own=True) for text in (request.begun, reply.text) if text)
            history = (*request.history[request.leaving :], *said)
            await self.anticipate(replace(request, engine=reply.stand_in or request.engine, history=history))
        return reply

    async def anticipate(self, request: ReplyRequest) -> None:
        if writer := self._writers.get(request.engine):
            self._idle.add(request.conversation, writer.anticipate(scene_for(request)))

    async def concern(self, message: str, subjects: Sequence[Sequence[str]]) -> list[float]:
        return await self.worker.run(
            lambda: [self.models.embedder.nearest(message, sentences, 1)[0][1] for sentences in subjects]
        )

    async def read_facts(self, name: str, character: Character) -> tuple[str, ...]:
        from engine.memory.card_facts import read_facts

        return await read_facts(character, await self.writer(name), self.models, self.worker, self._give_way)

    async def score(self, requests: Sequence[ScoreRequest]) -> list[Score | None]:
        forgettings = self._forgettings
        if requests and not self._can_score:
            await asyncio.to_thread(await self.worker.run(lambda: self.models.download_for_scoring))
            await self._give_way()
            await self.worker.run(self._load_scorer)
        try:
            return [await self.worker.run_steps(self._scoring(request), self._give_way) for request in requests]
        finally:
            if requests and forgettings != self._forgettings:  # later steps may have cached what was forgotten
                self.worker.start(self.models.forget, ())

    async def judge_version(self) -> str:
        folder = judge_folder(self._settings.judge)
        return await asyncio.to_thread(judge_version, folder, self._large_folder, self._settings.reader)

    async def forget(self, conversations: Sequence[int] | None = None) -> None:
        self._forgettings += 1
        if "models" in vars(self):
            await self.worker.run(self._idle.drop, conversations)
            await self.worker.run(self.models.forget, conversations)
        for writer in list(self._writers.values()):
            await writer.forget(conversations)

    def stalled_seconds(self) -> float:
        return self.worker.busy_seconds

    async def _respond(self, request: ReplyRequest, show: Show | None, spend: Spend | None) -> Reply:
        writer = await self.writer(request.engine)
        from engine.reply.responder import Responder

        def meter(prompt_tokens: int, reply_tokens: int) -> None:
            if spend:
                spend(Usage(request.engine, prompt_tokens, reply_tokens))

        settings = self._engines[request.engine]
        return await Responder(request, settings, writer, self.models, self.worker, show, meter).reply()

    @property
    def _is_busy(self) -> bool:
        return bool(self._live_turns or self._idle.is_going)

    async def _give_way(self, worked_seconds: float = PATIENCE_SECONDS * SHARE_OF_TIME) -> None:
        due = time.monotonic() + worked_seconds / SHARE_OF_TIME
        while self._is_busy:
            if time.monotonic() >= max(due, self._busy_since + PATIENCE_SECONDS):
                return
            await asyncio.sleep(LOOK_SECONDS)

    def _load(self, name: str) -> None:
        self.worker.excuse()
        if name in self._writers:  # several turns may have asked at once
            return
        settings = self._engines[name]
        with _without_collecting():
            writer = self._outside_writer(name) if settings.kind == "openai" else self._local_writer(settings)
            if settings.recall or settings.guard:
                _ = self.models.reader, self.models.voice
        self._writers[name] = writer

    def _local_writer(self, wanted: EngineSettings) -> Writer:
        from engine.loading.capacity import within_capacity
        from engine.writers.local import LocalWriter

        settings, placement, why = within_capacity(wanted, self.models.placement)
        speaker = self._load_speaker(settings, self._settings, placement)
        writer = LocalWriter(speaker, settings, self.models, self.worker, self._settings.batch_chats)
        writer.description += f", because {why}" if why else ""
        return writer

    def _outside_writer(self, name: str) -> "OpenAiWriter":
        from engine.writers.openai.writer import OpenAiWriter

        if name not in self._outside:
            self._outside[name] = OpenAiWriter(self._engines[name])
        return self._outside[name]

    def _scoring(self, request: ScoreRequest) -> Steps[Score | None]:
        from engine.reader.language import is_foreign

        if any(map(is_foreign, (request.reply, *(turn.text for turn in request.history[-1:])))):
            return None
        return (yield from self.models.scorer.steps(request))

    def _load_scorer(self) -> None:
        self.worker.excuse()
        _ = self.models.scorer
        self._can_score = True


@contextmanager
def _without_collecting() -> Iterator[None]:
    """The libraries make a million objects that stay, and walking them again and again would take over a second."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
