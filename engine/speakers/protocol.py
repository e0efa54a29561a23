"""What S1 needs from a base speaker."""

import math
import sys
from collections.abc import Collection, Sequence
from typing import Any, Protocol

from torch import Tensor

from engine.runtimes.reply_tree import ReplyTree
from engine.runtimes.saved_chats import SavedChats
from engine.scene import Scene


class Speaker(Protocol):
    """`rows` is the speaker's own handle on one reply in progress, with one row for each prompt."""

    description: str
    keeps_prefix: bool  # reuses the work done on a prompt's beginning
    continues: bool  # can go on from `Scene.begun`
    follows_instructions: bool = False  # can be given `Scene.instruction`
    blocks_trigrams: bool  # is decoded with no 3-gram twice in a reply
    blocks_context: bool  # 3-gram blocking covers the prompt as well as the reply
    lower_case: bool  # the model writes no capitals, so `decode` cannot tell a name
    open_tokens: float = math.inf  # the most that the prompts of all replies in progress may hold
    longest: int = sys.maxsize  # the tokens that its prompts leave for a reply
    stop_tokens: frozenset[int]
    banned_tokens: frozenset[int]

    def render(self, scene: Scene) -> list[int]:
        """A prompt that leaves room for the reply. Old history is dropped first, and the persona last."""

    def encode(self, reply: str) -> list[int]:
        """A reply as this speaker would write it, with its stop token."""

    def save_chats_in(self, saved: SavedChats) -> None:
        """For a speaker that reads slowly, and can take up its states again."""

    def keep(self, scene: Scene) -> list[int]:
        """The prompt's beginning, as far as it holds only the character. `forget` will spare its cache."""
        return []

    def upcoming(self, scene: Scene) -> list[int]:
        """How the prompt will begin once any message follows this scene."""
        return []

    def read_ahead(self, tokens: Sequence[int]) -> int:
        """Put the next stretch of a prompt into the cache. Returns how many of its tokens are there now."""
        return 0

    def open(self, prompts: Sequence[Sequence[int]], seed: int) -> tuple[Any, Tensor]:
        """New rows, and their first logits [prompts, vocabulary]. `seed` is for a speaker that draws a latent."""

    def step(self, batch: Sequence[Any], tokens: Sequence[int]) -> list[Tensor]:
        """Feed each reply's token to all of its rows. `batch` is every open reply. Returns the next logits of each."""

    def read(self, prompt: Sequence[int], tree: ReplyTree, seed: int) -> Tensor:
        """The logits at every node of replies that are already written, [nodes, vocabulary]. No row may be open."""

    def uncertainty(self, rows: Any) -> float | None:
        """How open the speaker finds its first prompt, if it has such a measure."""

    def close(self, rows: Any, *, keep: bool = False) -> None:
        """`keep` asks that the work on the reply be kept for the next turn."""

    def decode(self, tokens: Sequence[int]) -> str: ...

    def forget(self, conversations: Collection[int] | None = None) -> None:
        """Drop the caches of these conversations, or of all."""
