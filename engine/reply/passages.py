"""Cuts a growing draft into passages, each as soon as it is certain."""

from collections.abc import AsyncGenerator, AsyncIterator

from engine.api import Change
from engine.checks.check import Passage
from engine.reply.ending import well_ended, without_its_stub
from engine.reply.own_part import own_part
from engine.reply.said import Said
from engine.scene import Draft, Scene
from engine.text import closed, open_marks, sentence_spans


class Passages:
    """Of one draft. Whoever takes a passage adds it to `said`, or stops."""

    def __init__(self, scene: Scene, said: Said, *, small: bool) -> None:
        self._scene, self._said, self._small = scene, said, small
        self._kept = len(said.passages)
        self.must_go_on, self.latest = scene.must_go_on, Draft("")
        self.changes: list[Change] = []

    @property
    def added_any(self) -> bool:
        return len(self._said.passages) > self._kept

    async def of(self, drafts: AsyncIterator[Draft]) -> AsyncGenerator[Passage, None]:
        said = self._said
        async for self.latest in drafts:
            whole, is_all = self._reply_in(self.latest)
            while self.added_any and not whole.startswith(said.whole):  # it was a thought, or the writer began anew
                said.passages.pop()
            rest, start = whole[len(said.whole) :], 0
            spans = sentence_spans(rest)
            for _, end in spans if is_all else spans[:-1]:
                text, opened, start = rest[start:end], said.left_open, end
                sentence = "".join(opened) + closed(text.strip(), opened)
                yield Passage(text, sentence, end == len(rest), tuple(open_marks(text, opened)))
            if is_all:
                return

    def _reply_in(self, draft: Draft) -> tuple[str, bool]:
        """The whole reply so far, and whether that is all of it."""
        raw = self._said.gap + draft.text.lstrip() if self._said.gap else draft.text
        part = own_part(raw, self._scene, small=self._small, growing=not draft.ended)
        whole, cut_off = self._scene.begun + part.text, draft.cut_off and not part.is_all
        self.changes = list(part.changes)
        self.changes += ["thoughts"] if draft.thought else []
        self.changes += ["cut_off"] if cut_off else []
        if not (part.is_all or draft.ended):
            return whole, False
        if self._small and part.text and whole != (whole := well_ended(whole, cut_off=cut_off)):
            self.changes += [] if cut_off else ["tidied"]
        elif cut_off and part.text:
            whole = without_its_stub(whole)
        return whole, True
