"""Finds what a chat's prompt keeps when its old history is cut, so that those states can be moved and not read again.

Moved states still bear traces of what came before them. So nothing is moved after a change to the persona or within the
history, and the first words after a cut are read anew, which keeps the rest from any other chat that begins alike.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from cachetools import LRUCache

from engine.prompt.messages import Layout
from engine.runtimes.prefix_cache import shared_length
from engine.scene import Scene

FRESH_TOKENS, LEAST_TOKENS = 64, 24


@dataclass(frozen=True)
class Move:
    """The end of `after`, from `start` on, was the end of `before`."""

    before: Sequence[int]
    after: Sequence[int]
    start: int

    @property
    def gap(self) -> int:
        return len(self.before) - len(self.after)


class Cuts:
    def __init__(self, layout: Layout, chats: int) -> None:
        self._layout = layout
        self._latest: LRUCache[int, tuple[Scene, Sequence[int]]] = LRUCache(chats)
        self._moves: LRUCache[int, list[Move]] = LRUCache(chats)

    def follow(self, scene: Scene, tokens: Sequence[int]) -> None:
        """Takes each of a chat's prompts in turn."""
        if scene.instruction:
            return
        earlier, before = self._latest.get(scene.conversation, (scene, tokens))
        self._latest[scene.conversation] = scene, tokens
        shared = shared_length(before, tokens)
        if min(len(before), len(tokens)) - shared > FRESH_TOKENS and self._is_cut(earlier, scene):
            before = before[: len(before) - self._layout.count(self._layout.notes(earlier) + earlier.begun)]
            fresh = shared + FRESH_TOKENS
            matcher = SequenceMatcher(None, before[shared:], tokens[fresh:], autojunk=False)
            self._moves[scene.conversation] = [
                Move(before[: shared + old + size], tokens[: fresh + new + size], fresh + new)
                for old, new, size in matcher.get_matching_blocks()
                if size >= LEAST_TOKENS
            ]

    def next_move(self, tokens: Sequence[int], known: int) -> Move | None:
        """The first that helps with `tokens`, beyond the `known` ones."""
        moves = (move for moves in self._moves.values() for move in moves)
        return next((one for one in moves if shared_length(one.after, tokens) > max(known, one.start)), None)

    def forget(self, conversations: Collection[int] | None) -> None:
        for kept in (self._latest, self._moves):
            for conversation in list(kept if conversations is None else conversations):
                kept.pop(conversation, None)

    def _is_cut(self, earlier: Scene, scene: Scene) -> bool:
        """Whether the window has lost its first turns, and changed in no other way than by growing."""
        if not (earlier.history and scene.history):
            return False
        if (persona := self._layout.persona(scene)) != self._layout.persona(earlier):
            return False
        old, new = ([turn.text for turn in self._layout.history(one, persona)] for one in (earlier, scene))
        return any(old[start:] == new[: len(old) - start] for start in range(1, len(old) - 1))
