"""Lays a scene out as chat messages.

Whatever changes from turn to turn comes last, so that the key-value cache of the rest stays valid. For the same
reason, lore stays beside the message that first fired it until the history is next cut.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from engine.api import Turn
from engine.code_spans import replace_outside_code
from engine.errors import EngineError
from engine.prompt.plain_text import PlainText
from engine.scene import Scene

# Shares of the room for the prompt. History gets what the persona and the notes leave.
MESSAGE_SHARE = 0.25
NOTES_SHARE = 0.2
LORE_SHARE = 0.25
NAME_SHARE = 0.03
TEMPLATE_TOKENS_PER_TURN = 10
# A full history is cut to this share of its room at once. Cutting a turn at a time would void the cache every turn.
KEPT_SHARE = 0.4
OPENING = Turn("Hi.")  # goes before the character's greeting, where a template may insist that the user begins
# Told that they have it wrong, a small model denies the fact itself.
REMIND = '(They have forgotten this about you: "{fact}" Remind them of it, in your own way. Begin with "Actually".)'
# Square brackets are kept for the notes, so that nobody can type one. Code keeps its own.
_OPENS_A_LINE = re.compile(r"^\[(?=[A-Z])", re.MULTILINE)
_NO_BRACKETS = str.maketrans("[]", "()")


class Layout(ABC):
    keeps_lines: bool

    def __init__(self, text: PlainText, room: int) -> None:
        self.text, self.room = text, room

    @abstractmethod
    def persona(self, scene: Scene) -> str:
        """The system message. It is the same in all of a character's chats."""

    @abstractmethod
    def notes(self, scene: Scene) -> str:
        """What follows the last message."""

    def fired(self, scene: Scene, entries: tuple[str, ...]) -> Sequence[str]:
        """Those that may go before one message, in their order there."""
        return ()

    def left_out(self, scene: Scene) -> Sequence[str]:
        """What bears on the message, of the description that the persona had no room for."""
        return ()

    def background(self, entries: Sequence[str]) -> str:
        return ""

    def dated(self, day: str) -> str:
        """What goes before the first message of a day."""
        return ""

    def reminder(self, scene: Scene) -> str:
        """What goes before the last message, in this turn only."""
        return ""

    def shrinking(self, scene: Scene) -> Iterator[tuple[str, list[Turn], str]]:
        """Persona, history and notes, ever shorter until the caller finds that they fit. The persona is cut last."""
        persona, notes = self.persona(scene), self.notes(scene)
        history, reminder = self.history(scene, persona), self.reminder(scene)
        bare, history[-1] = history[-1], replace(history[-1], text=reminder + history[-1].text)
        yield persona, self._with_lore(scene, history), notes
        history = [*(replace(turn, lore=()) for turn in history[:-1]), history[-1]]
        for start in range(len(history)):
            yield persona, self._with_lore(scene, history[start:]), notes
        yield persona, [bare], ""
        while (shorter := self.text.clip(persona, self.count(persona) // 2, lines=True)) != persona:
            yield (persona := shorter), [bare], ""
        raise EngineError("The window cannot hold one message. Raise context_tokens, or lower max_tokens.")

    def history(self, scene: Scene, persona: str) -> list[Turn]:
        if scene.instruction:
            return [Turn(self.text.clip(scene.history[-1].text, self.room // 2, lines=True))]
        last = scene.history[-1]
        last = replace(last, text=REMIND.format(fact=scene.reminding)) if scene.reminding else last
        turns = [self._labelled(turn, scene.group) for turn in (*scene.history[:-1], last)]
        turns[-1] = replace(turns[-1], lore=(*scene.lore, *self.left_out(scene)))
        room = int(self.room * (1 - NOTES_SHARE)) - self.count(persona)
        sizes = [self.count(turn.text) + TEMPLATE_TOKENS_PER_TURN for turn in turns]
        kept = self._after_cuts(scene, turns, sizes, room)
        # Once the cuts reach a seam they start over from it, so that none moves when the history begins there.
        for seam in (place for place, turn in enumerate(turns) if turn.seam):
            if len(kept) <= len(turns) - seam:
                kept = self._after_cuts(scene, turns[seam:], sizes[seam:], room)
        return kept

    def fitting(self, lines: Iterable[str], room: int) -> list[str]:
        kept: list[str] = []
        for line in lines:
            line = self.plain(line, NOTES_SHARE / 2)
            room -= self.count(line)
            if room < 0 and kept:
                break
            kept.append(line)
        return kept

    def lore(self, entries: Iterable[str], room: int) -> list[str]:
        """Whole entries while they fit, with the most important last. Only a first that is too long alone is cut."""
        kept: list[str] = []
        for entry in entries:
            whole = self.text.clip(entry, room + 1 if kept else room, lines=True)
            room -= self.count(whole)
            if kept and (room < 0 or whole != self.text.defuse(entry[: 100 * self.room], lines=True)):
                break
            kept.append(whole.translate(_NO_BRACKETS))
        return kept[::-1]

    def recalled_and_known(self, scene: Scene, between: str = " ") -> tuple[str, str]:
        room = int(self.room * NOTES_SHARE)
        recalled = " ".join(self.fitting(scene.recalled, room // 2))
        return recalled, between.join(self.fitting(scene.notes, room - self.count(recalled)))

    def plain(self, text: str, share: float = MESSAGE_SHARE, *, lines: bool = False) -> str:
        text = self.text.clip(text, max(8, int(self.room * share)), lines=lines)
        return _OPENS_A_LINE.sub("(", replace_outside_code(r"\]", ")", replace_outside_code(r"\[", "(", text)))

    def count(self, text: str) -> int:
        return self.text.count(text)

    def _after_cuts(self, scene: Scene, turns: Sequence[Turn], sizes: Sequence[int], room: int) -> list[Turn]:
        """Replays the cuts from the first turn, so that each prompt finds the same ones as the last."""
        start = used = last_cut = 0
        shown: dict[str, int] = {}  # the size of each entry since the last cut
        for position, (turn, size) in enumerate(zip(turns, sizes, strict=True)):
            used += size
            fired = () if turn.own else self.fired(scene, turn.lore)
            shown |= {entry: self.count(entry) + TEMPLATE_TOKENS_PER_TURN for entry in fired if entry not in shown}
            # A cut that follows a reply can be read ahead, so an ordinary message is left to go over.
            if used + sum(shown.values()) > room + (0 if turn.own else self.room * NOTES_SHARE / 4):
                while start < position and used - size > room * KEPT_SHARE:
                    used -= sizes[start]
                    start += 1
                shown, last_cut = {entry: shown[entry] for entry in fired}, position
        return [*(replace(turn, lore=()) for turn in turns[start:last_cut]), *turns[last_cut:]]

    def _with_lore(self, scene: Scene, history: list[Turn]) -> list[Turn]:
        """Each entry once. What the turn before had fired comes first, since that can be read ahead."""
        turns, shown, before = [], set[str](), self.fired(scene, ())
        day = ""
        for turn in history:
            date = self.dated(day := turn.day) if not turn.own and turn.day not in ("", day) else ""
            fired = self.fired(scene, turn.lore)
            new = [] if turn.own else [one for one in (*before, *fired) if one in fired and one not in shown]
            turns.append(replace(turn, text=self.background(list(dict.fromkeys(new))) + date + turn.text))
            shown, before = shown.union(new), fired
        return turns

    def _labelled(self, turn: Turn, group: bool) -> Turn:
        """In a group, a person's message is one line, or they could write a line under another's name."""
        if group and not turn.own:
            return replace(turn, text=f"{self.plain(turn.author, NAME_SHARE)}: {self.plain(turn.text)}")
        return replace(turn, text=self.plain(turn.text, lines=self.keeps_lines))


def as_messages(history: Iterable[Turn], notes: str) -> list[dict[str, str]]:
    """Many templates insist that the roles alternate, so a run of turns in one role becomes one message."""
    messages: list[dict[str, str]] = []
    for turn in history:
        role = "assistant" if turn.own else "user"
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += f"\n{turn.text}"
        else:
            messages.append({"role": role, "content": turn.text})
    messages[-1]["content"] += notes
    return messages
