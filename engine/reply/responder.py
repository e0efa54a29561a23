"""One reply: read the message, recall, then write and check a passage at a time."""

import random
import time
from collections.abc import Callable
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, replace
from typing import ParamSpec, TypeVar

from engine.api import Memory, Outcome, Reply, ReplyRequest, Show
from engine.checks.check import Heard
from engine.loading.worker import Worker
from engine.reader.claims import FIRST_PERSON
from engine.reader.models import Models
from engine.reply import memories
from engine.reply.budget import is_enough
from engine.reply.hearing import read, recall
from engine.reply.passages import Passages
from engine.reply.profiles import PROFILES
from engine.reply.repairs import Repairs
from engine.reply.said import Said
from engine.scene import Draft, Scene
from engine.settings import EngineSettings
from engine.text import closed, fold
from engine.writers.protocol import Meter, Writer, unmetered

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
    worker: Worker
    show: Show | None = None
    meter: Meter = unmetered

    def __post_init__(self) -> None:
        seed, request = self.settings.seed, self.request
        self._rng = random.Random(None if seed is None else f"{seed} {request.attempt} {request.history[-1].text}")
        self._profile, self._said = PROFILES[self.settings.profile], Said(request.begun)
        self._timings: dict[str, float] = {}

    async def reply(self) -> Reply:
        started, said = time.perf_counter(), self._said
        heard = await self._timed("recall", read, self.request, self.settings, self.models, small=self._profile.small)
        recalled = await self._timed("recall", recall, heard, self.settings, self.models)
        repairs, scene = Repairs(heard, said, self.settings.repair_seconds), recalled.scene
        last = await self._write(replace(scene, begun=said.begun, must_go_on=bool(said.begun)), repairs)
        made_up = await self._timed("recall", self._made_up, heard)
        text = self._finished_text()
        return Reply(
            text=text,
            first_draft=repairs.first_draft or text,
            outcome=_outcome(heard, repairs),
            conflict=repairs.conflict,
            denied=scene.recalled[0] if scene.correcting else "",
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
        for follows_a_fault in repairs.drafts():
            fresh, draft = follows_a_fault or bool(self.request.attempt), Passages(scene, said, small=profile.small)
            writing = self.writer.write(scene, self._rng.getrandbits(32), fresh=fresh, meter=self.meter)
            async with aclosing(writing), aclosing(draft.of(writing)) as passages:
                async for passage in passages:
                    if fault := await self._timed("guard", repairs.first_fault, profile.checks, passage):
                        break
                    said.passages.append(passage)
                    if not passage.is_last and profile.small and is_enough(said.text, self.request):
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
        of_itself = (place for place, one in enumerate(said) if FIRST_PERSON.search(fold(one.sentence)))
        readings = filter(None, (heard.reading_of(said[place], said[:place]) for place in of_itself))
        return memories.made_up(self.request, readings, self.models.reader, heard.guard)

    async def _timed(self, stage: str, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        def for_this_conversation() -> T:
            embeds = self.settings.guard or self.settings.recall
            with self.models.embedder.within(self.request.conversation) if embeds else nullcontext():
                return job(*args, **kwargs)

        started = time.perf_counter()
        result = await self.worker.run(for_this_conversation)
        self._timings[stage] = self._timings.get(stage, 0.0) + time.perf_counter() - started
        return result


def _outcome(heard: Heard, repairs: Repairs) -> Outcome:
    if heard.guarding == "off":
        return "unchecked"
    return "clean" if not repairs.conflict else "watched" if heard.guarding == "watch" else "repaired"
