"""`staytrue train reader`: the adapter and the head of the model that reads live turns."""

import random
from collections.abc import Iterator
from pathlib import Path

import torch

from engine.loading.adapters import save_adapter
from engine.loading.devices import Placement
from engine.reader.embedder import Embedder
from engine.reader.nli import GENERAL_MODEL, Nli, Pair
from engine.reader.reader import AGAINST, pair_of
from engine.research.journal import identity
from engine.research.labelled_lines import Line, labelled_lines
from engine.research.training.lesson_files import LESSONS
from engine.research.training.loop import Run, adapter_factors, add_adapter, batched_by_length, optimise, trainable

MODULES, RANK, LEARNING_RATE = r".*encoder\.layer\.[1-5]\..*(query_proj|value_proj|dense)", 16, 7e-4
EPOCHS, BATCH_PAIRS = 2, 24

Example = tuple[Pair, tuple[bool, bool, bool]]


def examples(line: Line, embedder: Embedder, rng: random.Random) -> Iterator[Example]:
    """Beside the facts that it breaks, or else the nearest one, since that is the hardest to let pass; then another."""
    ranked = [line.facts[at] for at, _ in embedder.nearest(f"{line.asked or ''} {line.text}", line.facts, 8)]
    first = list(line.against or ranked[:1])
    others = [fact for fact in ranked if fact not in first]
    for fact in (*first, *rng.choices(others, range(len(others), 0, -1), k=line.asked is None or rng.random() < 0.6)):
        yield pair_of(fact, line.text, line.asked), (fact in line.against, line.tells == "L", line.tells == "E")


def train_reader(out: Path, placement: Placement, seed: int, limit: int | None) -> Path:
    rng, embedder = random.Random(seed), Embedder(placement)
    lines = [line for file in sorted((LESSONS / "reading").iterdir()) for line in labelled_lines(file)][:limit]
    embedder.embed([text for line in lines for text in (*line.facts, f"{line.asked or ''} {line.text}")])  # in bulk
    batches: list[list[Example]] = []
    for _ in range(EPOCHS):
        drawn = [example for line in lines for example in examples(line, embedder, rng)]
        batches += batched_by_length(drawn, BATCH_PAIRS, lambda one: len(one[0][0] + one[0][1]), rng)
    nli = Nli(GENERAL_MODEL, placement)
    torch.manual_seed(seed)
    add_adapter(nli.model, MODULES, RANK)
    head = _new_head(nli)
    weights = trainable(nli.model)
    for weight in weights.values():
        weight.data = weight.data.float()  # small updates would vanish in half precision

    def loss(batch: list[Example]) -> torch.Tensor:
        logits = nli.logits([pair for pair, _ in batch])
        targets = logits.new_tensor([labels for _, labels in batch])
        return torch.nn.functional.binary_cross_entropy_with_logits(
            logits, targets, weight=logits.new_tensor([2, 1, 1])
        )

    precision = torch.bfloat16 if placement.dtype == torch.bfloat16 else None
    optimise(
        Run(out, identity(MODULES, RANK, batches), weights, lambda _: LEARNING_RATE, seed, precision), batches, loss
    )
    more = {f"head_{name}": weight.cpu() for name, weight in head.state_dict().items()}
    save_adapter(out / "reader.safetensors", adapter_factors(nli.model), more)
    return out / "reader.safetensors"


@torch.no_grad()
def _new_head(nli: Nli) -> torch.nn.Module:
    """`AGAINST` starts as the NLI model's own sense of contradiction, and the others from nothing."""
    head: torch.nn.Module = nli.model.classifier
    _, neutral, contradiction = nli.columns
    for weight in head.parameters():
        against = (weight[contradiction] - weight[neutral]) / 2
        weight.zero_()[nli.columns[AGAINST]] = against
    return head.requires_grad_()
