"""What happens on a fault. It is decided here, and nowhere else."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from engine.checks.check import Fault, Heard, Passage
from engine.errors import DeclinedError, SilenceError
from engine.reply.passages import Passages
from engine.reply.said import LEADS_UP, Said
from engine.scene import Scene
from engine.text import closed, without_actions

DRAFTS = 3  # and one more while there is nothing to send


@dataclass
class Repairs:
    heard: Heard
    said: Said
    seconds: float  # from the first fault, after which only a reply with nothing to send gets a new draft
    denied: str = ""  # the fact that the message gets wrong
    conflict: str = ""  # the first fact that was broken
    first_draft: str = ""  # as far as the sentence that broke it
    _faults: list[Fault] = field(default_factory=list)
    _is_late: bool = False

    def drafts(self) -> Iterator[bool]:
        """For each draft that may start, whether it must be sampled more freely, so as not to say the same again."""
        yield False
        deadline = time.monotonic() + self.seconds
        for number in range(1, DRAFTS + 1):
            is_over = time.monotonic() >= deadline or number == DRAFTS
            if is_over and self.said.can_end:
                break
            self._is_late = is_over or number == DRAFTS - 1
            yield not self._faults[-1].once
        if self._must_remind:
            yield True
        self.said.give_up()
        if not self.said.text:
            why = ", ".join(dict.fromkeys(fault.kind for fault in self._faults))
            raise SilenceError(f"The model wrote nothing that could be sent, in {len(self._faults)} drafts ({why}).")

    @property
    def _must_remind(self) -> bool:
        """Every draft has failed on a false premise. A model that is not shown the premise cannot echo it."""
        return bool(self.denied) and len(self._faults) > DRAFTS and not (self.said.can_end or self.said.begun)

    def stops_at(self, fault: Fault, passage: Passage) -> bool:
        """A watched chat only notes a conflict, and a mild fault is not worth silence."""
        if fault.against and not self.conflict:
            self.conflict, self.first_draft = fault.against, closed((self.said.text + passage.text).lstrip())
        if fault.once and (self._is_late or any(one.kind == fault.kind for one in self._faults)):
            return False
        is_watched = fault.against and self.heard.guarding == "watch"
        return not (is_watched or (fault.mild and self._is_late and not self.said.can_end))

    def lack_in(self, draft: Passages) -> Fault | None:
        """Of a draft that got to its end."""
        strayed = "strayed" in draft.changes
        if not draft.added_any and (not self.said.text or draft.must_go_on):
            return Fault("strayed" if strayed else "silence")
        has_spoken = without_actions(closed(self.said.text)) and not LEADS_UP.search(self.said.text)
        return Fault("strayed", mild=True) if strayed and not (has_spoken or self._is_late) else None

    def scene_after(self, fault: Fault, scene: Scene) -> Scene:
        """The writer goes on from the last good passage, and is told what was wrong."""
        if fault.kind == "refusal":
            raise DeclinedError("The model declined to write a reply.")
        said, stopped = self.said, fault.passage
        self._faults.append(fault)
        said.changes.append(fault.kind)
        said.rewind(stopped, keep_stump=fault.mild)
        if self._must_remind:
            said.passages.clear()
            bare = replace(scene, notes=(), fault=None, begun="", must_go_on=False)
            return replace(bare, reminding=self.denied, recalled=(self.denied,))
        if fault.against and self.heard.has("asks_of_people"):
            fault = Fault("borrowed")  # it said "my" for "your". Given its own fact, it would answer with that
        return replace(
            scene,
            fault=fault.kind,
            stopped=stopped.sentence if stopped else "",
            recalled=tuple(dict.fromkeys([fault.against, *scene.recalled]))[:2] if fault.against else scene.recalled,
            begun=said.whole,
            must_go_on=bool(said.whole) and not said.stands_alone,
            signed=scene.signed or (scene.group and not (stopped or said.text)),  # it wrote in someone else's name
        )
