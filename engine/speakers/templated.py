"""What the speakers that have a chat template share, whichever runtime is under them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import torch
from cachetools import LRUCache
from torch import Tensor

from engine.api import Turn
from engine.prompt.chat_prompt import ChatPrompt
from engine.prompt.messages import Layout
from engine.runtimes.prefix_cache import shared_length
from engine.runtimes.reply_tree import ReplyTree
from engine.scene import Scene
from engine.speakers.protocol import Speaker

STRETCH_TOKENS = 128  # of a prompt that is read ahead
KEPT_PERSONAS, KEPT_CHATS = 16, 64


class TemplatedSpeaker(Speaker):
    keeps_prefix = continues = True
    blocks_context = lower_case = False

    def __init__(self, tokenizer: Any, window: int, longest: int, layout: type[Layout], stops: frozenset[int]) -> None:
        self._tokenizer, self.longest = tokenizer, longest
        self._prompt = ChatPrompt(tokenizer, window - longest, layout)
        self.stop_tokens = stops
        self.banned_tokens = self._prompt.text.control_tokens - stops
        self._personas: LRUCache[str, list[int]] = LRUCache(KEPT_PERSONAS)
        self._chats: LRUCache[int, list[int]] = LRUCache(KEPT_CHATS)  # the latest prompt of each

    def render(self, scene: Scene) -> list[int]:
        self._chats[scene.conversation] = prompt = self._prompt.render(scene)
        return prompt

    def encode(self, reply: str) -> list[int]:
        text = self._prompt.text
        tokens = text.encode(text.defuse(reply, lines=self._prompt.layout.keeps_lines))
        return [*tokens[: self.longest - 1], self._tokenizer.eos_token_id]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True))

    def keep(self, scene: Scene) -> list[int]:
        self._personas[scene.name] = shared = self._before_any_message(scene)
        return shared

    def upcoming(self, scene: Scene) -> list[int]:
        self._chats[scene.conversation] = shared = self._before_any_message(scene)
        return shared

    def read(self, prompt: Sequence[int], tree: ReplyTree, seed: int) -> Tensor:
        alone = []
        for reply in tree.replies:
            rows, first = self.open([prompt], seed)
            alone.append(torch.cat([first, *(self.step([rows], [token])[0] for token in reply[:-1])]))
            self.close(rows)
        return tree.gathered(alone)

    def uncertainty(self, rows: Any) -> None:
        return None

    def _before_any_message(self, scene: Scene) -> list[int]:
        lore = scene.history[-1].lore if scene.history else ()
        scenes = (replace(scene, history=(*scene.history, Turn(text, author=text)), lore=lore) for text in "ab")
        one, other = map(self._prompt.render, scenes)
        return one[: shared_length(one, other)]

    def _spared(self, conversations: Collection[int] | None) -> list[list[int]]:
        """The prompts whose caches stay when `conversations` are forgotten."""
        for conversation in list(self._chats if conversations is None else conversations):
            self._chats.pop(conversation, None)
        return [*self._personas.values(), *self._chats.values()]
