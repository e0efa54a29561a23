"""Blender, and other encoder-decoders, as a speaker. The whole context is encoded again each turn."""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSeq2SeqLM

from engine.loading.devices import Placement
from engine.loading.hub import load_model, load_tokenizer
from engine.prompt.plain_text import PlainText
from engine.runtimes.reply_tree import ReplyTree
from engine.scene import Scene
from engine.settings import EngineSettings, HostSettings
from engine.speakers.protocol import Speaker
from engine.text import sentence_case, tidy

UNSTATED_POSITIONS = 512  # T5's positions are relative; this is the length it was trained on


@dataclass(frozen=True)
class Format:
    between_lines: str = "\n"
    opening: str = ""
    lower_case: bool = False
    ends_with_eos: bool = True
    marks_apart: bool = False  # ParlAI split off every punctuation mark in training, and transformers splits only some


FORMATS = {
    "blenderbot-small": Format(lower_case=True, ends_with_eos=False, marks_apart=True),
    "blenderbot": Format(between_lines="  ", opening=" "),
}


@dataclass
class _Rows:
    encoded: Any
    mask: Tensor
    cache: Any = None


class BlenderSpeaker(Speaker):
    keeps_prefix = continues = False
    blocks_trigrams = blocks_context = True

    def __init__(self, settings: EngineSettings, shared: HostSettings, placement: Placement) -> None:
        self._model = load_model(AutoModelForSeq2SeqLM, settings.source, placement)
        self._tokenizer = load_tokenizer(settings.source)
        self._text = PlainText(self._tokenizer)
        config = self._model.config
        self._format = FORMATS.get(config.model_type, Format())
        self.lower_case = self._format.lower_case
        self._positions = getattr(config, "max_position_embeddings", UNSTATED_POSITIONS)
        self._room = min(settings.context_tokens, self._positions)
        self.description = f"{settings.source} on torch ({placement})"
        self.stop_tokens = frozenset([self._tokenizer.eos_token_id])
        self.banned_tokens = self._text.control_tokens - self.stop_tokens

    def render(self, scene: Scene) -> list[int]:
        # Each line takes two tokens at the very least, which bounds the work on a long persona or chat.
        most = self._room // 2
        facts = list(dict.fromkeys((*scene.recalled, *scene.facts)))[:most]
        persona = [f"your persona: {self._line(fact)}" for fact in facts]
        *earlier, message = [self._line(turn.text) for turn in scene.history[-most:]]
        kept = self._most(len(persona), lambda count: [*persona[:count], message])
        turns = self._most(len(earlier), lambda count: [*persona, *earlier[len(earlier) - count :], message])
        return self._encode([*persona[:kept], *earlier[len(earlier) - turns :], message])

    def encode(self, reply: str) -> list[int]:
        tokens = self._tokens(self._line(reply))
        return [*tokens[: self._positions - 1], self._tokenizer.eos_token_id]

    def open(self, prompts: Sequence[Sequence[int]], seed: int) -> tuple[_Rows, Tensor]:
        inputs = self._tokenizer.pad({"input_ids": list(map(list, prompts))}, return_tensors="pt", verbose=False)
        inputs = inputs.to(self._model.device)
        rows = _Rows(self._model.get_encoder()(**inputs), inputs["attention_mask"])
        return rows, self._feed(rows, self._model.generation_config.decoder_start_token_id)

    def step(self, batch: Sequence[_Rows], tokens: Sequence[int]) -> list[Tensor]:
        return [self._feed(rows, token) for rows, token in zip(batch, tokens, strict=True)]

    def read(self, prompt: Sequence[int], tree: ReplyTree, seed: int) -> Tensor:
        device, start = self._model.device, self._model.generation_config.decoder_start_token_id
        encoded = self._model.get_encoder()(input_ids=torch.tensor([prompt], device=device)).last_hidden_state
        fed = pad_sequence([torch.tensor([start, *reply[:-1]]) for reply in tree.replies], batch_first=True).to(device)
        output = self._model(
            encoder_outputs=(encoded.expand(len(fed), -1, -1),), decoder_input_ids=fed, use_cache=False
        )
        return tree.gathered(output.logits)

    def uncertainty(self, rows: _Rows) -> None:
        return None

    def close(self, rows: _Rows, *, keep: bool = False) -> None:
        rows.cache = None

    def decode(self, tokens: Sequence[int]) -> str:
        text = self._tokenizer.decode(tokens, skip_special_tokens=True).replace("__newln__", " ")
        return sentence_case(text) if self.lower_case else tidy(text)

    def forget(self, conversations: Collection[int] | None = None) -> None:
        """Nothing outlives a turn."""

    def _feed(self, rows: _Rows, token: int) -> Tensor:
        output = self._model(
            encoder_outputs=rows.encoded,
            attention_mask=rows.mask,
            decoder_input_ids=torch.full((len(rows.mask), 1), token, device=rows.mask.device),
            cache=rows.cache,
            use_cache=True,
        )
        rows.cache = output.cache
        logits: Tensor = output.logits[:, -1]
        if rows.cache.get_seq_length() >= self._positions:  # the decoder has no position for another token
            logits[:, list(self.stop_tokens)] = logits.max() + 100
        return logits

    def _line(self, text: str) -> str:
        return self._text.clip(text.lower() if self._format.lower_case else text, self._room // 3)

    def _encode(self, lines: list[str]) -> list[int]:
        tokens = self._tokens(self._format.between_lines.join(lines))
        return [*tokens, self._tokenizer.eos_token_id] if self._format.ends_with_eos else tokens

    def _tokens(self, text: str) -> list[int]:
        if self._format.marks_apart:
            text = "\n".join(" ".join(re.findall(r"\w+|[^\w\s]", line)) for line in text.split("\n"))
        return self._text.encode(self._format.opening + text)

    def _most(self, limit: int, lines: Callable[[int], list[str]]) -> int:
        """The largest count, up to `limit`, whose lines fit the window."""
        return bisect_right(range(1, limit + 1), self._room, key=lambda count: len(self._encode(lines(count))))
