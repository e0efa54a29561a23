"""Trains a low-rank adapter on a fixed list of batches, with progress, checkpoints and resume."""

import hashlib
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from tqdm import tqdm

from engine.adapters import save_adapter
from engine.errors import EngineError

T = TypeVar("T")

CHECKPOINT_EVERY_STEPS = 25
WARM_UP_SHARE = 0.05
BUCKET_BATCHES = 40


@dataclass(frozen=True)
class Recipe:
    modules: str  # a pattern over the names of linear layers
    rank: int
    learning_rate: float
    seed: int


def batched_by_length(rows: Sequence[T], size: int, length: Callable[[T], int], rng: random.Random) -> list[list[T]]:
    """Shuffled batches whose rows are about equally long, so that little of each is padding."""
    shuffled = rng.sample(list(rows), len(rows))
    batches = []
    for start in range(0, len(shuffled), size * BUCKET_BATCHES):
        bucket = sorted(shuffled[start : start + size * BUCKET_BATCHES], key=length)
        batches += [bucket[first : first + size] for first in range(0, len(bucket), size)]
    rng.shuffle(batches)
    return batches


def train_adapter(
    model: Any, batches: Sequence[T], loss: Callable[[T], torch.Tensor], recipe: Recipe, out: Path
) -> Path:
    """Returns the adapter's file. Run again after a kill, it goes on from the last checkpoint."""
    out.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(recipe.seed)
    inject_adapter_in_model(LoraConfig(r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules=recipe.modules), model)
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    for weight in weights.values():
        weight.data = weight.data.float()  # small updates would vanish in half precision
    optimizer = torch.optim.AdamW(weights.values(), fused=True)
    run = hashlib.sha256(repr((recipe, batches)).encode()).hexdigest()
    checkpoint = _Checkpoint(out / "checkpoint.safetensors", run, weights, optimizer)
    done = checkpoint.restore()

    # The model stays in eval mode: without dropout, a resumed run equals an unbroken one.
    with tqdm(range(done, len(batches)), initial=done, total=len(batches), desc="Training", mininterval=2) as steps:
        for step in steps:
            ramp = min((step + 1) / (WARM_UP_SHARE * len(batches)), 1 - step / len(batches))
            optimizer.param_groups[0]["lr"] = recipe.learning_rate * ramp
            with torch.autocast(model.device.type, torch.bfloat16, enabled=model.dtype == torch.bfloat16):
                value = loss(batches[step])
            value.backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            steps.set_postfix(loss=f"{value.item():.3f}", refresh=False)
            if (step + 1) % CHECKPOINT_EVERY_STEPS == 0 or step + 1 == len(batches):
                checkpoint.save(step + 1)

    adapter = out / "adapter.safetensors"
    layers: dict[str, Any] = {name: layer for name, layer in model.named_modules() if isinstance(layer, LoraLayer)}
    save_adapter(
        adapter,
        {
            name: (layer.lora_A["default"].weight, layer.lora_B["default"].weight * layer.scaling["default"])
            for name, layer in layers.items()
        },
    )
    return adapter


@dataclass(frozen=True)
class _Checkpoint:
    path: Path
    run: str  # identifies the data and the recipe
    weights: dict[str, torch.Tensor]
    optimizer: torch.optim.Optimizer

    def save(self, step: int) -> None:
        tensors = {name: weight.detach() for name, weight in self.weights.items()}
        for name, weight in self.weights.items():
            tensors |= {f"{name}/{key}": value for key, value in self.optimizer.state[weight].items()}
        partial = self.path.with_suffix(".partial")
        save_file(tensors, partial, metadata={"run": self.run, "step": str(step)})
        partial.replace(self.path)

    def restore(self) -> int:
        """Returns how many steps are already done."""
        if not self.path.exists():
            return 0
        try:
            with safe_open(self.path, framework="pt") as file:
                saved = file.metadata() or {}
        except SafetensorError as error:
            raise EngineError(f"The checkpoint {self.path} is damaged ({error}). Delete it to start again.") from error
        if saved.get("run") != self.run:
            raise EngineError(f"{self.path} belongs to a run with other data or settings. Choose another --out.")
        for key, value in load_file(self.path).items():
            name, _, moment = key.partition("/")
            weight = self.weights[name]
            if moment:
                self.optimizer.state[weight][moment] = value.to(weight.device)
            else:
                weight.data.copy_(value)
        return int(saved["step"])
