"""Fits the reader: first its heads alone, and then together with an adapter in the layers under them.

Heads that start from nothing would pull the layers about at random (Kumar et al. 2022).
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from engine.loading.adapters import applied, placed
from engine.reader.heads import REPLY_KINDS, About, Heads, telling
from engine.research.journal import identity
from engine.research.training.lesson_states import ReadChat
from engine.research.training.loop import Run, optimise
from engine.research.training.reader_batches import UNKNOWN, Batch, batch_of
from engine.research.training.tree_layers import TreeLayers
from engine.runtimes.depths import ADAPTED, adapted_layers

HEADS_RATE, FAST = 5e-4, ("likeness", "strength", "of_")  # those weights learn ten times as fast
RANK, ADAPTER_RATE, LATER_HEADS_RATE = 8, 1e-3, 2e-4
DECAY, INPUT_DROPOUT, TOKENS_WEIGHT, MASKS = 0.05, 0.4, 4.0, 2048


def fit_heads(about: About, chats: Sequence[ReadChat], out: Path, seed: int) -> Heads:
    torch.manual_seed(seed)
    heads = Heads(about)
    sample = torch.cat([heads.standard(chat.states[chat.nodes[chat.lines[-1].end :: 8]]) for chat in chats])
    heads.centre, heads.scale = sample.mean(dim=0), sample.std(dim=0)
    run = _run(out, chats, dict(heads.named_parameters()), HEADS_RATE, seed)
    with _tiny_numbers_flushed():
        optimise(run, _shuffled([chats, chats], seed), lambda chat: _loss(heads, batch_of(chat, heads)))
    return heads.eval()


def fit_adapter(heads: Heads, layers: TreeLayers, passes: Sequence[Sequence[ReadChat]], out: Path, seed: int) -> None:
    """The first pass has every lesson."""
    torch.manual_seed(seed)
    weights, body = dict[str, Tensor](heads.train().named_parameters()), layers.body
    for name in (f"layers.{index}.{module}" for index in adapted_layers(body.config) for module in ADAPTED):
        outputs, inputs = body.get_submodule(name).weight.shape
        factors = torch.zeros(outputs, RANK), torch.randn(RANK, inputs) / inputs**0.5
        left, right = (one.to(body.device).requires_grad_() for one in factors)
        heads.changes[name] = left, right
        weights |= {f"{name}.B": left, f"{name}.A": right}
    run = _run(out, passes[0], weights, LATER_HEADS_RATE, seed)
    with _tiny_numbers_flushed():
        optimise(run, _shuffled(passes, seed), lambda chat: _loss(heads, adapted_batch(chat, heads, layers)))
    heads.changes = {name: (left.detach().cpu(), right.detach().cpu()) for name, (left, right) in heads.changes.items()}
    heads.eval()


def adapted_batch(chat: ReadChat, heads: Heads, layers: TreeLayers) -> Batch:
    body = layers.body
    with applied(body, placed(heads.changes, body.device, body.dtype)):
        return batch_of(replace(chat, states=layers.above(chat.tree, chat.states[:, 0])), heads)


def chances_of(heads: Heads, batch: Batch) -> Tensor:
    """[examples, outputs]: the highest of each example's sentences."""
    sentences, highest = _forward(heads, batch)[0], torch.full(batch.example_labels.shape, -torch.inf)
    return highest.scatter_reduce(0, batch.example_of[:, None].expand_as(sentences), sentences, "amax").sigmoid()


def _run(out: Path, chats: Sequence[ReadChat], weights: dict[str, Tensor], heads_rate: float, seed: int) -> Run:
    def rate(name: str) -> float:
        return ADAPTER_RATE if name.startswith("layers.") else heads_rate * (10 if name.startswith(FAST) else 1)

    lessons = [(one.tree.pages, [example.said for example in one.examples], sorted(one.chat.kinds)) for one in chats]
    return Run(
        out,
        identity(lessons, [*map(rate, weights)], seed),
        weights,
        rate,
        seed,
        weight_decay=DECAY,
        title=out.name.title(),
    )


def _shuffled(passes: Sequence[Sequence[ReadChat]], seed: int) -> list[ReadChat]:
    rng = random.Random(seed)
    return [chat for chats in passes for chat in rng.sample(chats, len(chats))]


@contextmanager
def _tiny_numbers_flushed() -> Iterator[None]:
    """The gradients of what is surely harmless are so small that they slow every product."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _forward(heads: Heads, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """The logits of sentences, of tokens, and of the lines for each sentence that goes against one."""
    count, breaks = len(batch.sentence_of), batch.line_of != UNKNOWN
    with torch.autocast("cpu"):
        features = heads.features(_dropped(batch.standard, heads))
    sentences, tokens = heads.logits(features[:count], batch.sentence_of, features[count:][batch.example_of])
    against = torch.where(batch.is_own[batch.sentence_of], tokens[:, 0], tokens[:, len(REPLY_KINDS)]).detach()
    words = telling(batch.standard[:count], against, batch.sentence_of)[breaks].float()
    return sentences, tokens, heads.pointer(_dropped(words, heads), batch.lines.float())


def _dropped(states: Tensor, heads: Heads) -> Tensor:
    """Dropout, from a stock of masks. On a CPU, drawing new ones would take longer than all the rest."""
    return states * _masks(states.shape[1])[torch.randint(MASKS, (len(states),))] if heads.training else states


@cache
def _masks(size: int) -> Tensor:
    return ((torch.rand(MASKS, size) >= INPUT_DROPOUT) / (1 - INPUT_DROPOUT)).bfloat16()


def _loss(heads: Heads, batch: Batch) -> Tensor:
    def summed(logits: Tensor, labels: Tensor) -> Tensor:
        known = labels != UNKNOWN
        return binary_cross_entropy_with_logits(logits[known], labels[known].float(), reduction="sum") / len(labels)

    sentences, tokens, lines = _forward(heads, batch)
    naming = cross_entropy(lines, batch.line_of[batch.line_of != UNKNOWN], reduction="sum") / len(sentences)
    return summed(sentences, batch.sentence_labels) + TOKENS_WEIGHT * summed(tokens, batch.token_labels) + naming
