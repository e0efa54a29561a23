"""A UA-CVAE, or one of its baselines, as a speaker. No cache outlives a turn."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from engine.loading.devices import Placement
from engine.runtimes.reply_tree import ReplyTree
from engine.runtimes.torch_runtime import AttentionRuntime
from engine.scene import Scene
from engine.settings import EngineSettings, HostSettings
from engine.speakers.cvae.files import load_cvae
from engine.speakers.protocol import Speaker
from engine.text import sentence_case

NAMES = {"c": "UA-CVAE(C)", "m": "UA-CVAE(M)", "cvae": "CVAE", "gpt2": "GPT-2"}


@dataclass(frozen=True)
class _Draw:
    z_u: Tensor  # [1, width]
    bias: Tensor  # what z_u adds to the logits, [1, vocabulary]
    uncertainty: float | None  # the prior's mean variance
    cache: DynamicCache


@dataclass(frozen=True)
class _Rows:
    rows: list[Any]
    z_u: Tensor  # [rows, width]
    bias: Tensor
    uncertainty: float | None


class UaCvaeSpeaker(Speaker):
    keeps_prefix = continues = False
    blocks_trigrams = True
    blocks_context = False
    lower_case = True

    def __init__(self, settings: EngineSettings, shared: HostSettings, placement: Placement) -> None:
        self.model = load_cvae(settings.source, placement.device)
        self._layout = self.model.layout
        self._runtime = AttentionRuntime(self.model.gpt2)
        self._positions = self.model.gpt2.config.n_positions
        config = self.model.config
        self.description = f"{NAMES[config.variant]} ({settings.source}) on torch ({placement.device}, float32)"
        self.stop_tokens = frozenset([self._layout.end])
        self.banned_tokens = self._layout.text.control_tokens

    def render(self, scene: Scene) -> list[int]:
        return self._layout.prompt(dict.fromkeys((*scene.recalled, *scene.facts)), scene.history)

    def encode(self, reply: str) -> list[int]:
        return self._layout.reply(reply)

    def open(self, prompts: Sequence[Sequence[int]], seed: int) -> tuple[_Rows, Tensor]:
        draws = [self._draw(prompt, seed) for prompt in prompts]
        rows, logits, _ = zip(*map(self._prefill, prompts, draws), strict=True)
        z_u, bias = torch.cat([one.z_u for one in draws]), torch.cat([one.bias for one in draws])
        return _Rows(list(rows), z_u, bias, draws[0].uncertainty), torch.stack(logits) + bias

    def step(self, batch: Sequence[_Rows], tokens: Sequence[int]) -> list[Tensor]:
        fed = [[token] for reply, token in zip(batch, tokens, strict=True) for _ in reply.rows]
        embedded = self.model.inputs(self.model.padded(fed), torch.cat([reply.z_u for reply in batch]))
        rows = [row for reply in batch for row in reply.rows]
        logits = self._runtime.step(rows, embedded[:, 0]) + torch.cat([reply.bias for reply in batch])
        for row, own in zip(rows, logits, strict=True):
            if row.length >= self._positions:  # the decoder has no position for another token
                own[self._layout.end] = own.max() + 100
        return list(logits.split([len(reply.rows) for reply in batch]))

    def read(self, prompt: Sequence[int], tree: ReplyTree, seed: int) -> Tensor:
        ids, positions, visible = tree.behind(prompt, self.model.gpt2.device)
        draw = self._draw(prompt, seed)
        known = draw.cache.get_seq_length()
        logits: Tensor = self.model.gpt2(
            inputs_embeds=self.model.inputs(ids, draw.z_u)[:, known:],
            position_ids=positions[:, known:],
            attention_mask=visible[:, :, known:],
            logits_to_keep=len(tree),
            cache=draw.cache,
        ).logits[0]
        return logits + draw.bias

    def uncertainty(self, rows: _Rows) -> float | None:
        return rows.uncertainty

    def close(self, rows: _Rows, *, keep: bool = False) -> None:
        for row in rows.rows:
            self._runtime.release(row)

    def decode(self, tokens: Sequence[int]) -> str:
        return sentence_case(self._layout.tokenizer.decode(tokens, skip_special_tokens=True))

    def forget(self, conversations: Collection[int] | None = None) -> None:
        """Nothing outlives a turn."""

    def _draw(self, prompt: Sequence[int], seed: int) -> _Draw:
        if (latent := self.model.latent) is None:
            nothing = torch.zeros_like(self.model.token_types[:1])
            return _Draw(nothing, self.model.gpt2.lm_head(nothing), None, DynamicCache())
        embeddings, cache = self.model.read_prompt(prompt)
        prior = latent.prior(embeddings)
        # Every world gets the same noise, so that the listener compares personas and not luck.
        noise = torch.randn(prior.mean.shape[1], generator=torch.Generator().manual_seed(seed)).to(prior.mean.device)
        z_u = latent.z_u(prior, noise)
        return _Draw(z_u, self.model.gpt2.lm_head(latent.shift(z_u)), prior.log_variance.exp().mean().item(), cache)

    def _prefill(self, prompt: Sequence[int], draw: _Draw) -> tuple[Any, Tensor, Tensor]:
        known = draw.cache.get_seq_length()
        embedded = self.model.inputs(self.model.padded([prompt]), draw.z_u)[0, known:]
        return self._runtime.prefill([self._runtime.states_of(draw.cache, 0, known)] if known else [], embedded)
