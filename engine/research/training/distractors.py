"""`staytrue train distractors`: labels contexts, and then trains the memory and its query network."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from tqdm import tqdm

from engine.errors import EngineError
from engine.research.evaluation.corpora import Dialogue
from engine.research.journal import Journal, identity, weights_stamp
from engine.research.lone_speaker import LoneSpeaker
from engine.research.training.distractor_labels import Trial, best_distractor, choices, trials, with_own_worlds
from engine.research.training.loop import Run, adapter_factors, add_adapter, optimise, trainable
from engine.s1.distractors.learned import QueryNetwork, save_memory
from engine.s1.distractors.memory import DistractorMemory
from engine.settings import EngineSettings, HostSettings

ADAPTED, RANK = r".*\.(query|value|q_lin|v_lin|q|v)", 8
BATCH, EPOCHS, LEARNING_RATE = 16, 3, 3e-4

Labelled = tuple[Trial, int]


@dataclass(frozen=True)
class MemoryRecipe:
    contexts: int
    distractors: int  # tried for each context
    encoder: str
    slots: int
    k: int
    seed: int
    own_worlds: bool = field(default=False, repr=False)  # a checkpoint is known by the repr, and the trials show this


def train_distractors(
    dialogues: Sequence[Dialogue], shared: HostSettings, labeller: EngineSettings, recipe: MemoryRecipe, out: Path
) -> Path:
    lone = LoneSpeaker(shared, labeller)
    network = QueryNetwork(recipe.encoder, lone.placement.device)  # so that a wrong name fails before the long part
    if not any(re.fullmatch(ADAPTED, name) for name, _ in network.model.named_modules()):
        raise EngineError(f'"{recipe.encoder}" cannot be fine-tuned here. Give --encoder a model of the BERT family.')
    return train_memory(_labelled(dialogues, lone, recipe, out), network, recipe, out)


def _labelled(dialogues: Sequence[Dialogue], lone: LoneSpeaker, recipe: MemoryRecipe, out: Path) -> list[Labelled]:
    chosen = list(trials(dialogues, lone.models.embedder, recipe.contexts, recipe.distractors, recipe.seed))
    if not chosen:
        raise EngineError("No reply in the corpus is about its speaker's persona, so there is nothing to label.")
    if recipe.own_worlds:
        chosen = list(map(with_own_worlds, chosen))
    journal, labeller, stamp = Journal(out / "labels.jsonl"), lone.settings, weights_stamp(lone.settings)
    keys = [identity(labeller.source, labeller.adapter, stamp, trial) for trial in chosen]
    waiting = {key: trial for key, trial in zip(keys, chosen, strict=True) if key not in journal}
    if recipe.own_worlds:
        lone.write_rivals(fact for trial in waiting.values() for fact in trial.item.facts)
    for key, trial in tqdm(waiting.items(), "Labelling", len(keys), initial=len(keys) - len(waiting), mininterval=2):
        journal[key] = best_distractor(trial, lone)
    return [(trial, journal[key]) for key, trial in zip(keys, chosen, strict=True)]


def train_memory(labelled: Sequence[Labelled], network: QueryNetwork, recipe: MemoryRecipe, out: Path) -> Path:
    memory, rng = DistractorMemory.empty(recipe.slots, network.model.config.hidden_size), random.Random(recipe.seed)
    rows = [row for _ in range(EPOCHS) for row in rng.sample(labelled, len(labelled))]
    batches = [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]

    def loss(batch: Sequence[Labelled]) -> torch.Tensor:
        queries = network.queries([(trial.item.facts, trial.history) for trial, _ in batch])
        losses = []
        for query, (_, label) in zip(queries, batch, strict=True):
            losses.append(memory.loss(query, label, recipe.k))
            memory.update(query, label)
        return torch.stack(losses).mean()

    torch.manual_seed(recipe.seed)
    add_adapter(network.model, ADAPTED, RANK)
    weights = trainable(network.model)
    optimise(
        Run(out, identity(recipe, batches), weights, lambda _: LEARNING_RATE, recipe.seed, state=vars(memory)),
        batches,
        loss,
    )
    path = out / "distractors.safetensors"
    save_memory(path, memory, network.name, adapter_factors(network.model), choices())
    return path
