"""One reply: read the message, recall, then write and check a sentence at a time."""

import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ParamSpec, TypeVar

from engine.api import Memory, Outcome, Reply, ReplyRequest, Show
from engine.checks.mixups import Mixups
from engine.checks.word_filter import is_offensive
from engine.errors import SilenceError
from engine.loading.worker import Worker
from engine.memory.recall import Recall
from engine.reader.guard import Guard
from engine.reader.language import is_foreign, is_plainly_english
from engine.reader.models import Models
from engine.reader.reader import Reading
from engine.reply import memories
from engine.reply.finishing import ended, narrates_itself, own_part, turns_to_first_person
from engine.scene import ENOUGH_WORDS, Draft, Scene, enough_words, scene_for
from engine.settings import EngineSettings
from engine.text import closed, is_repeat, own_sentences, sentence_spans, standalone_sentences, without_actions
from engine.writers.protocol import Meter, Writer, unmetered

P = ParamSpec("P")
T = TypeVar("T")

REDRAWS = 2
COPIED_TURNS = 12
LORE_TRACE_CHARACTERS = 200
STANDALONE_WORDS = 4
_LEADS_UP = re.compile(r"(?:[:,]|\b[\dA-Z]\.)[*\"]*$")


@dataclass(frozen=True)
class Fault:
    kind: str  # conflict, borrowed, narrated, filter, repeat, restart or silence
    against: str = ""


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
    _said: str = ""  # the sentences that have passed
    _first_draft: str = ""
    _last_resort: bool = False
    _faults: list[Fault] = field(default_factory=list)
    _readings: list[Reading] = field(default_factory=list)  # of the sentences that have passed
    _timings: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        seed, request = self.settings.seed, self.request
        self._rng = random.Random(None if seed is None else f"{seed} {request.attempt} {request.history[-1].text}")
        self._said, self._enough_words = request.begun, enough_words(request.character, request.history[-1].text)
        if request.begun:
            self._enough_words = max(self._enough_words, ENOUGH_WORDS["medium"])
        self._latest = Draft("")

    async def reply(self) -> Reply:
        started = time.perf_counter()
        scene, heard, replaced = await self._timed("recall", self._listen)
        await self._write(scene)
        made_up = await self._timed("recall", self._remember)
        return Reply(
            text=closed(self._added),
            first_draft=closed(self._first_draft or self._added),
            outcome=self._outcome,
            conflict=self._conflict,
            denied=scene.recalled[0] if scene.correcting else "",
            recalled=(*scene.recalled, *scene.notes, *(entry[:LORE_TRACE_CHARACTERS] for entry in scene.lore[:3])),
            confidence=self._latest.confidence,
            learned=(*heard, *made_up),
            replaced=tuple(replaced),
            timings=self._timings | {"decode": time.perf_counter() - started - sum(self._timings.values())},
            uncertainty=self._latest.uncertainty,
            struck=tuple(fault.kind for fault in self._faults if fault.kind in ("filter", "repeat", "borrowed")),
        )

    def _listen(self) -> tuple[Scene, list[Memory], list[Memory]]:
        """The scene, the sender's new memories, and the older ones that these correct."""
        request = self.request
        scene = scene_for(request)
        if not self.settings.recall or self._is_foreign:
            return scene, [], []
        if any(is_foreign(turn.text) for turn in request.history[-3:-1]):
            scene = replace(scene, back_to_english=is_plainly_english(request.history[-1].text))
        readings = [one for turn in memories.unanswered(request.history) for one in self._guard.read_message(turn.text)]
        heard = memories.told_by_user(request, readings)
        replaced = memories.corrected_by(heard, request, self.models.reader)
        standing = replace(request, memories=tuple(one for one in request.memories if one not in replaced))
        recall = Recall(self.models.embedder, standing, self._guard)
        if recall.is_about_a_user():
            self._guard.denied = ()
        denied = self._guard.denied[-2:] if self.settings.premise_check else ()
        if self.settings.premise_check and self._mixups.assumed:
            denied = (self._mixups.assumed.truth, *denied[-1:])
        recalled = tuple(dict.fromkeys([*denied, *recall.facts()]))
        lore = tuple(dict.fromkeys([*scene.lore, *recall.lore()]))
        scene = replace(scene, recalled=recalled, notes=recall.notes(), lore=lore, correcting=bool(denied))
        return scene, heard, replaced

    async def _write(self, scene: Scene) -> None:
        """After a fault the writer goes on from the last good sentence, with the broken fact in view."""
        for may_redraw in self._draws():
            fault = await self._draft(scene, repeats_pass=not may_redraw and not self._stands_alone())
            if fault is None:
                return
            self._faults.append(fault)
            if fault.kind == "silence" and scene.group:  # it went on with the transcript, in someone else's name
                scene = replace(scene, signed=True)
            if fault.against:
                scene = replace(scene, recalled=tuple(dict.fromkeys([fault.against, *scene.recalled]))[:2])
        has_slipped = self._conflict or (scene.correcting and Fault("borrowed") in self._faults)
        if not self._added and has_slipped and not (self.request.filtered and is_offensive(scene.recalled[0])):
            # No opening passed, so the fact itself opens the reply.
            self._said, self._last_resort = f"{self._said} {scene.recalled[0]}".lstrip(), True
            await self._draft(scene, repeats_pass=False)
        if not self._added:
            raise SilenceError("The model wrote nothing that could be sent, and tried more than once.")

    def _draws(self) -> Iterator[bool]:
        """For each draft that may start, whether another could follow it."""
        yield True
        deadline = time.monotonic() + self.settings.repair_seconds
        for left in reversed(range(REDRAWS)):
            if (in_time := time.monotonic() < deadline) or not (self._added or self._conflict):
                yield bool(left) and in_time

    async def _draft(self, scene: Scene, *, repeats_pass: bool) -> Fault | None:
        """Adds sentences to the reply, until one has a fault or the reply is long enough."""
        begun, fresh = self._said, bool(self._faults or self.request.attempt)
        others = {turn.author for turn in scene.history if not turn.own}.union(scene.castmates)
        scene = replace(scene, begun=begun, must_go_on=bool(begun) and not self._added)
        writing = self.writer.write(scene, self._rng.getrandbits(32), fresh=fresh, meter=self.meter)
        async with aclosing(writing) as drafts:
            async for self._latest in drafts:
                text, strayed = own_part(begun + self._latest.text, scene.name, others, quoted=scene.prose.role_play)
                if not self._said.lower().startswith(text[: len(self._said)].lower()):
                    return Fault("restart")  # as after running out of memory
                if is_all := strayed or self._latest.ended:
                    text = ended(text, cut_off=self._latest.cut_off)
                spans = sentence_spans(text)
                for end in [end for _, end in (spans if is_all else spans[:-1]) if end > len(self._said)]:
                    if fault := await self._timed("guard", self._check, text[:end], repeats_pass):
                        self._first_draft = self._first_draft or (
                            self._after_begun(text[:end]) if fault.against else ""
                        )
                        return fault
                    self._said = text[:end]
                    if self._is_enough():
                        return None
                    if self.show and end < len(text):
                        self.show(self._added)
                if is_all:
                    break
        return None if self._added else Fault("silence")

    def _check(self, text: str, repeats_pass: bool) -> Fault | None:
        """Of the last sentence of `text`."""
        *earlier, sentence = standalone_sentences(text)
        if self.request.filtered and is_offensive(sentence):
            return Fault("filter")
        is_refrain = "\n" in text  # verse may say its own lines again
        if not repeats_pass and is_repeat(sentence, self._said_before | own_sentences([] if is_refrain else earlier)):
            return Fault("repeat")
        is_narrated = self.request.castmates and narrates_itself(self.request.character, sentence)
        if not repeats_pass and (is_narrated or turns_to_first_person(self.request.history, sentence)):
            return Fault("narrated")
        if (self.settings.guard or self.settings.recall) and not self._is_foreign and not is_foreign(sentence):
            reading = self._guard.read_reply(sentence)
            if reading.against and self.settings.guard:
                return Fault("conflict", reading.against)
            may_pass = repeats_pass and not self._mixups.assumed  # on a last draft, a likeness is not worth silence
            if self.settings.guard and not may_pass and self._mixups.is_borrowed(reading):
                return Fault("borrowed")
            self._readings.append(reading)
        return None

    def _is_enough(self) -> bool:
        """An action alone is no answer, so a reply that has not spoken yet may run on."""
        enough = self._enough_words + (0 if without_actions(closed(self._added)) else ENOUGH_WORDS["medium"])
        return len(self._added.split()) >= enough and self._stands_alone()

    def _stands_alone(self) -> bool:
        """Not an "Oh!", nor words that only lead up to something."""
        return len(self._added.split()) >= STANDALONE_WORDS and not _LEADS_UP.search(self._said)

    def _remember(self) -> list[Memory]:
        if not self.settings.recall or not self._readings:
            return []
        return memories.made_up(self.request, self._readings, self.models.reader, self._guard)

    def _after_begun(self, text: str) -> str:
        return text[len(self.request.begun) :].lstrip()

    @property
    def _added(self) -> str:
        return self._after_begun(self._said)

    @cached_property
    def _guard(self) -> Guard:
        return Guard(self.models.reader, self.request)

    @cached_property
    def _mixups(self) -> Mixups:
        return Mixups(self.models.embedder, self.request)

    @cached_property
    def _is_foreign(self) -> bool:
        return is_foreign(self.request.history[-1].text)

    @cached_property
    def _said_before(self) -> set[str]:
        """Among castmates a small model copies others' lines too, and once it has, it does so in every reply."""
        history = self.request.history
        copied = history[-COPIED_TURNS:] if self.request.castmates else ()
        return own_sentences(turn.text for turn in (*(turn for turn in history if turn.own), *copied))

    @property
    def _conflict(self) -> str:
        return next((fault.against for fault in self._faults if fault.against), "")

    @property
    def _outcome(self) -> Outcome:
        if not self.settings.guard or self._is_foreign:
            return "unchecked"
        return "last_resort" if self._last_resort else "repaired" if self._conflict else "clean"

    async def _timed(self, stage: str, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        def for_this_conversation() -> T:
            embeds = self.settings.guard or self.settings.recall
            with self.models.embedder.within(self.request.conversation) if embeds else nullcontext():
                return job(*args, **kwargs)

        started = time.perf_counter()
        result = await self.worker.run(for_this_conversation)
        self._timings[stage] = self._timings.get(stage, 0.0) + time.perf_counter() - started
        return result
