"""`staytrue train reader`: fits the heads to the lessons' states, and sets their thresholds."""

import logging
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from tqdm import tqdm

from engine.loading.devices import Placement
from engine.loading.hub import load_tokenizer
from engine.reader.heads import OUTPUTS, REPLY_KINDS, About, Heads, telling
from engine.reader.page import Pager
from engine.reader.states import States
from engine.research.journal import identity
from engine.research.labelled_chats import labelled_chats
from engine.research.training.lesson_files import LESSONS
from engine.research.training.lesson_states import ReadChat, as_in_a_chat, read_chat
from engine.research.training.reader_batches import UNKNOWN, Batch, batch_of
from engine.research.training.tree_layers import Stretch, TreeLayers
from engine.runtimes.lower_layers import load_lower_layers
from engine.settings import DEFAULT_MODELS, SMALL_MODEL

log = logging.getLogger(__name__)

TUNING = LESSONS.parents[1] / "evaluation" / "guard_sets" / "tuning"
LANGUAGES = {DEFAULT_MODELS["chat"]: ("en", "es", "fr", "de")}  # in which a model's heads hold
EPOCHS, LEARNING_RATE, DECAY, INPUT_DROPOUT, TOKENS_WEIGHT, AVERAGING = 8, 5e-4, 0.05, 0.4, 4.0, 0.998
MASKS = 2048
HELD_OUT = 6  # one lesson in this many joins the tuning set, which the thresholds are set on
# For each head: the share of harmless cases that it may take for its kind, and its lowest threshold. Lessons hold
# fewer kinds of harmless talk than chats do, so a share alone can set a threshold far too low.
ALLOWED = {
    "reply against": (0.022, 0.5),
    "reply lasting": (0.05, 0.4),
    "reply borrowed": (0.003, 0.85),
    "reply assistant": (0.003, 0.9),
    "reply refusal": (0.001, 0.9),
    "message against": (0.03, 0.5),
    "message lasting": (0.06, 0.3),
    "message borrowed": (0.01, 0.5),
    "message asks_of_people": (0.04, 0.35),
    "message of_others": (0.1, 0.5),
    "message asks_of_itself": (0.02, 0.35),
    "message asks_for_length": (0.03, 0.35),
}
DOUBTED_SHARE = 0.07
# The small reader is surer than it should be of any character that it has not met. From this threshold it stops 4% of
# the tuning set's good replies.
SMALL_LEAST, SMALL_DOUBTED_SHARE = 0.95, 0.12
LEAST_FOUND = 0.1  # a head that finds fewer of its kind is left without a threshold


def train_reader(
    model: str, lessons: Sequence[Path], out: Path, placement: Placement, seed: int, limit: int | None
) -> Path:
    pager, states = Pager(load_tokenizer(model)), States(load_lower_layers(model, placement))

    def read(files: Sequence[Path], states_of: Callable[[Sequence[Stretch]], Tensor], name: str) -> list[ReadChat]:
        chats = [chat for file in files for chat in list(labelled_chats(file))[:limit]]
        folder = out / name / identity(model)[:8]
        return [read_chat(chat, pager, states_of, folder) for chat in tqdm(chats, "Reading", mininterval=2)]

    # The small model needs plain single sentences too, and is quick enough to read them all.
    folders = ["chats", "sentences"] if model == SMALL_MODEL else ["chats"]
    files = [*(file for folder in folders for file in sorted((LESSONS / folder).iterdir())), *lessons]
    chats = read(files, TreeLayers(model, placement).states, "lessons")
    tuning = read(sorted(TUNING.iterdir()), partial(as_in_a_chat, states), "tuning")
    heads = fitted(model, [chat for place, chat in enumerate(chats) if place % HELD_OUT], seed)
    held_out = [batch_of(chat, heads) for chat in (*chats[::HELD_OUT], *tuning)]
    heads.about = with_thresholds(heads, held_out)
    heads.save(file := out / "reader.safetensors")
    return file


@contextmanager
def _tiny_numbers_flushed() -> Iterator[None]:
    """The gradients of what is surely harmless are so small that they slow every product."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def fitted(model: str, chats: Sequence[ReadChat], seed: int) -> Heads:
    """What is returned is a running average of the weights, which is steadier than the last step's."""
    torch.manual_seed(seed)
    _, depths, width = chats[0].states.shape
    heads = Heads(About(model, depths, width, LANGUAGES.get(model, ("en",))))
    sample = torch.cat([heads.standard(chat.states[chat.lines[-1].end :: 8]) for chat in chats])
    heads.centre, heads.scale = sample.mean(dim=0), sample.std(dim=0)
    batches, rng = [batch_of(chat, heads) for chat in chats], random.Random(seed)
    fast = [heads.likeness, heads.strength, *(one for name, one in heads.named_parameters() if name.startswith("of_"))]
    groups: list[dict[str, Any]] = [
        {"params": fast, "lr": 10 * LEARNING_RATE},
        {"params": [*heads.hidden.parameters(), heads.to_key.weight]},
    ]
    optimiser = torch.optim.AdamW(groups, LEARNING_RATE, weight_decay=DECAY, fused=True)
    average = torch.optim.swa_utils.AveragedModel(
        heads, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(AVERAGING)
    )
    with torch.enable_grad(), _tiny_numbers_flushed():
        for batch in tqdm(
            [one for _ in range(EPOCHS) for one in rng.sample(batches, len(batches))], "Fitting", mininterval=2
        ):
            optimiser.zero_grad()
            _loss(heads, batch).backward()
            torch.nn.utils.clip_grad_norm_(heads.parameters(), 1.0)
            optimiser.step()
            average.update_parameters(heads)
    heads.load_state_dict(average.module.state_dict())
    return heads.eval()


@torch.inference_mode()
def with_thresholds(heads: Heads, batches: Sequence[Batch]) -> About:
    chances = torch.cat([_by_example(_forward(heads, one)[0], one).sigmoid() for one in batches])
    labels, sure = torch.cat([one.example_labels for one in batches]), dict[str, float]()
    is_small = heads.about.model == SMALL_MODEL
    for column, output in enumerate(OUTPUTS):
        harmless, marked = (chances[labels[:, column] == label, column] for label in (0, 1))
        if len(harmless) and len(marked):
            share, least = ALLOWED[output]
            threshold = max(SMALL_LEAST if is_small and not column else least, float(harmless.quantile(1 - share)))
            found = float((marked >= threshold).float().mean())
            log.info("%s: from %.3f, it finds %.0f%% of %d.", output, threshold, 100 * found, len(marked))
            sure |= {output: threshold} if found >= LEAST_FOUND else {}
    doubt = chances[labels[:, 0] == 0, 0].quantile(1 - (SMALL_DOUBTED_SHARE if is_small else DOUBTED_SHARE))
    return replace(heads.about, sure=sure, doubt=float(doubt))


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


def _by_example(sentences: Tensor, batch: Batch) -> Tensor:
    """The highest of each example's sentences."""
    highest = torch.full(batch.example_labels.shape, -torch.inf)
    return highest.scatter_reduce(0, batch.example_of[:, None].expand_as(sentences), sentences, "amax")
