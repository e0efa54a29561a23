"""Replies share decoding steps. Each joins the batch as it arrives, first come first served."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field

from engine.errors import EngineError
from engine.loading.devices import is_out_of_memory
from engine.loading.worker import Worker
from engine.s1.decoding import Decoding
from engine.scene import Draft, Scene
from engine.settings import EngineSettings
from engine.speakers.protocol import Speaker

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Job:
    worlds: Sequence[Scene]
    settings: EngineSettings
    seed: int
    tokens: int
    news: asyncio.Queue[Draft | Exception] = field(default_factory=asyncio.Queue)
    abandoned: bool = False
    overflowed_alone: bool = False


class Batcher:
    def __init__(self, speaker: Speaker, worker: Worker, size: int, tokens: float = math.inf) -> None:
        """`size` chats share a step, as long as their prompts hold no more than `tokens` between them."""
        self._tokens = tokens
        self.speaker = speaker
        self._worker = worker
        self._size = self._full_size = size
        self._waiting: deque[_Job] = deque()
        self._running: dict[_Job, Decoding] = {}
        self._task: asyncio.Task[None] | None = None

    async def drafts(
        self, worlds: Sequence[Scene], settings: EngineSettings, seed: int, tokens: int = 0
    ) -> AsyncGenerator[Draft, None]:
        """The draft after each token. Decoding goes on while the caller reads one."""
        job = _Job(worlds, settings, seed, tokens)
        self._waiting.append(job)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())
        try:
            while True:
                if isinstance(news := await job.news.get(), Exception):
                    raise news
                yield news
                if news.ended:
                    return
        finally:
            job.abandoned = True

    async def draft(self, worlds: Sequence[Scene], settings: EngineSettings, seed: int) -> Draft:
        return [draft async for draft in self.drafts(worlds, settings, seed)][-1]

    async def _run(self) -> None:
        self._size = min(self._size + 1, self._full_size)  # memory may have run short only for a while
        while self._waiting or self._running:
            joining = self._waiting.popleft() if self._waiting and self._has_room_for(self._waiting[0]) else None
            try:
                if joining:
                    await self._worker.run(self._join, joining)
                else:
                    for job, draft in await self._worker.run(self._choose):
                        job.news.put_nowait(draft)
                    if self._running:
                        await self._worker.run(self._feed)
            except Exception as error:
                await self._recover(error, joining)

    def _has_room_for(self, job: _Job) -> bool:
        tokens = sum(one.tokens for one in (*self._running, job))
        return not self._running or (len(self._running) < self._size and tokens <= self._tokens)

    def _join(self, job: _Job) -> None:
        # First, since a new draft often goes on from the one that was given up.
        self._close([one for one in self._running if one.abandoned], keep=True)
        self._running[job] = Decoding(self.speaker, job.worlds, job.settings, job.seed)

    def _choose(self) -> list[tuple[_Job, Draft]]:
        """Every reply that someone still waits for takes its next token."""
        wanted = [job for job in self._running if not job.abandoned]
        drafts = dict(zip(wanted, Decoding.advance([self._running[job] for job in wanted]), strict=True))
        self._close([job for job in self._running if job not in drafts or drafts[job].ended], keep=True)
        return list(drafts.items())

    def _feed(self) -> None:
        batch = list(self._running.values())
        logits = self.speaker.step([one.rows for one in batch], [one.tokens[-1] for one in batch])
        for decoding, next_logits in zip(batch, logits, strict=True):
            decoding.logits = next_logits

    def _close(self, jobs: Sequence[_Job], *, keep: bool = False) -> None:
        for job in jobs:
            self.speaker.close(self._running.pop(job).rows, keep=keep)

    async def _recover(self, error: Exception, joining: _Job | None) -> None:
        crowd = [*self._running, *([joining] if joining else [])]
        if is_out_of_memory(error) and crowd and not crowd[0].overflowed_alone:
            self._size, crowd[0].overflowed_alone = max(1, len(crowd) // 2), len(crowd) == 1
            log.warning("Out of memory. For now %d chats share a step.", self._size)
            await self._worker.run(self._close, list(self._running))
            await self._worker.run(self.speaker.forget)
            self._waiting.extendleft(reversed(crowd))
            return
        if is_out_of_memory(error):
            error = EngineError(
                "The model ran out of memory on one chat. Lower context_tokens, or take a smaller model."
            )
        if not joining:
            await self._worker.run(self._close, crowd)
        for job in [joining] if joining else crowd:
            job.news.put_nowait(error)
