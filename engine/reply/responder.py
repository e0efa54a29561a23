"""One reply: read the message, recall, then write and check a passage at a time."""

import random
import time
from collections.abc import Callable
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, replace
from typing import ParamSpec, TypeVar

from engine.api import Memory, Outcome, Reply, ReplyRequest, Show, Spend, Usage
from engine.checks.check import Fault, Heard, Passage
from engine.loading.worker import Worker
from engine.reader.models import Models
from engine.reader.reader import Reader
from engine.reply import memories
from engine.reply.budget import is_enough
from engine.reply.checker import Checker
from engine.reply.hearing import read, recall
from engine.reply.passages import Passages
from engine.reply.profiles import PROFILES
from engine.reply.repairs import Repairs
from engine.reply.said import Said
from engine.scene import Draft, Scene
from engine.settings import EngineSettings
from engine.text import closed
from engine.writers.protocol import Writer

P = ParamSpec("P")
T = TypeVar("T")

LORE_TRACE_CHARACTERS = 200


@dataclass
class Responder:
    """Made anew for each turn."""

    request: ReplyRequest
    settings: EngineSettings
    writer: Writer
    models: Models
    reader: Reader | None  # None if the engine has neither recall nor a guard
    worker: Worker
    show: Show | None = None
    spend: Spend = lambda usage: None
    checker: Checker | None = None

    def __post_init__(self) -> None:
        seed, request = self.settings.seed, self.request
        self._rng = random.Random(None if seed is None else f"{seed} {request.attempt} {request.history[-1].text}")
        self._profile, self._said = PROFILES[self.settings.profile], Said(request.begun)
        self._timings: dict[str, float] = {}

    async def reply(self) -> Reply:
        started, said = time.perf_counter(), self._said
        heard = await self._timed("recall", read, self.request, self.settings, self.models, self.reader)
        recalled = await self._timed("recall", recall, heard, self.settings, self.models)
        scene = recalled.scene
        repairs = Repairs(heard, said, self.settings.repair_seconds, scene.recalled[0] if scene.correcting else "")
        last = await self._write(replace(scene, begun=said.begun, must_go_on=bool(said.begun)), repairs)
        made_up = await self._timed("recall", self._made_up, heard)
        text = self._finished_text()
        return Reply(
            text=text,
            first_draft=repairs.first_draft or text,
            outcome=_outcome(heard, repairs),
            conflict=repairs.conflict,
            denied=repairs.denied,
            recalled=(*scene.recalled, *scene.notes, *(entry[:LORE_TRACE_CHARACTERS] for entry in scene.lore[:3])),
            confidence=last.confidence,
            learned=(*recalled.told, *made_up),
            replaced=recalled.corrected,
            timings=self._timings | {"decode": time.perf_counter() - started - sum(self._timings.values())},
            uncertainty=last.uncertainty,
            changes=tuple(dict.fromkeys(said.changes)),
        )

    async def _write(self, scene: Scene, repairs: Repairs) -> Draft:
        """The step. Returns the last of what the writer gave."""
        said, profile = self._said, self._profile
        for must_differ in repairs.drafts():
            fresh, draft = must_differ or bool(self.request.attempt), Passages(scene, said, small=profile.small)
            writing = self.writer.write(scene, self._rng.getrandbits(32), fresh=fresh, meter=self._meter)
            async with aclosing(writing), aclosing(draft.of(writing)) as passages:
                async for passage in passages:
                    if fault := await self._first_fault(passage, repairs):
                        break
                    said.passages.append(passage)
                    if not passage.is_last and profile.small and is_enough(said.text, repairs.heard):
                        said.changes.append("length")
                        break
                    if not passage.is_last and self.show:
                        self.show(said.text)
                else:
                    fault = repairs.lack_in(draft)
            said.changes += draft.changes
            if not fault:
                break
            scene = repairs.scene_after(fault, scene)
        return draft.latest

    async def _first_fault(self, passage: Passage, repairs: Repairs) -> Fault | None:
        """That stops the draft."""
        for check in self._profile.checks:
            fault = await self._timed("guard", check, passage, self._said.passages, repairs.heard)
            stands = fault and (not fault.is_doubtful or await self._is_confirmed(fault, passage))
            if fault and stands and repairs.stops_at(fault, passage):
                return replace(fault, passage=passage)
        return None

    async def _is_confirmed(self, fault: Fault, passage: Passage) -> bool:
        request, reply = self.request, self._said.whole + passage.text
        case = request.character.name, fault.against, request.history, reply
        return bool(self.checker and await self.checker.confirms(*case, self.spend))

    def _meter(self, prompt_tokens: int, reply_tokens: int) -> None:
        self.spend(Usage(self.request.engine, prompt_tokens, reply_tokens))

    def _finished_text(self) -> str:
        """A capable model's own ending stands, even with a mark left open."""
        said = self._said
        was_cut = set(said.changes) - {"thoughts", "debris"}
        text = closed(said.text) if was_cut or self._profile.small else said.text
        said.changes += ["tidied"] if text != said.text and not was_cut else []
        return text

    def _made_up(self, heard: Heard) -> list[Memory]:
        if not (self.settings.recall and heard.guard):
            return []
        said = self._said.passages
        readings = filter(None, (heard.reading_of(one, said[:place]) for place, one in enumerate(said)))
        return memories.made_up(self.request, readings, self.models.embedder, heard.guard)

    async def _timed(self, stage: str, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        def for_this_conversation() -> T:
            with self.models.embedder.within(self.request.conversation) if self.reader else nullcontext():
                return job(*args, **kwargs)

        started = time.perf_counter()
        result = await self.worker.run(for_this_conversation)
        self._timings[stage] = self._timings.get(stage, 0.0) + time.perf_counter() - started
        return result


def _outcome(heard: Heard, repairs: Repairs) -> Outcome:
    if heard.guarding == "off":
        return "unchecked"
    return "clean" if not repairs.conflict else "watched" if heard.guarding == "watch" else "repaired"
