"""Trains on a fixed list of batches, with progress, validation, checkpoints and resume."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import torch
from filelock import FileLock
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from tqdm import tqdm

from engine.errors import EngineError
from engine.loading.adapters import save_adapter
from engine.research.journal import identity
from engine.research.training.checkpoint import Checkpoint, Curve

T = TypeVar("T")

CHECKPOINT_EVERY_STEPS, MOST_CHECKPOINTS = 25, 200
VALIDATE_EVERY_STEPS, MOST_VALIDATIONS = 50, 10
WARM_UP_SHARE = 0.05
BUCKET_BATCHES = 40


@dataclass(frozen=True)
class Recipe:
    modules: str  # a pattern over the names of linear layers
    rank: int
    learning_rate: float
    seed: int


@dataclass(frozen=True)
class Run:
    out: Path
    identity: str  # of the data and the recipe, so that no other run resumes from this one
    weights: dict[str, torch.Tensor]
    rate: Callable[[str], float]  # the learning rate, by a weight's name
    seed: int
    precision: torch.dtype | None = None  # of the forward pass, if it is mixed
    ramped: bool = True  # the rate climbs, and then falls to zero
    weight_decay: float = 0.01
    title: str = "Training"
    state: dict[str, torch.Tensor] = field(default_factory=dict)  # whatever else the steps change, in place


def batched_by_length(rows: Sequence[T], size: int, length: Callable[[T], int], rng: random.Random) -> list[list[T]]:
    """Shuffled batches whose rows are about equally long, so that little of each is padding."""
    shuffled = rng.sample(list(rows), len(rows))
    batches = []
    for start in range(0, len(shuffled), size * BUCKET_BATCHES):
        bucket = sorted(shuffled[start : start + size * BUCKET_BATCHES], key=length)
        batches += [bucket[first : first + size] for first in range(0, len(bucket), size)]
    rng.shuffle(batches)
    return batches


def optimise(
    run: Run, batches: Sequence[T], loss: Callable[[T], torch.Tensor], validate: Callable[[], float] | None = None
) -> Curve:
    """Run again after a kill, it goes on from the last checkpoint, and ends with the same weights."""
    run.out.mkdir(parents=True, exist_ok=True)
    with FileLock(run.out / ".lock"):  # a second run into the folder waits, and then finds the work done
        return _steps(run, batches, loss, validate)


def _steps(
    run: Run, batches: Sequence[T], loss: Callable[[T], torch.Tensor], validate: Callable[[], float] | None
) -> Curve:
    groups = [{"params": weight} for weight in run.weights.values()]
    optimizer = torch.optim.AdamW(groups, weight_decay=run.weight_decay, fused=True)
    device = next(iter(run.weights.values())).device.type
    scaler = torch.amp.GradScaler(device, enabled=run.precision == torch.float16)
    checkpoint = Checkpoint(
        run.out / "checkpoint.safetensors", run.identity, run.weights | run.state, optimizer, scaler
    )
    done, curve = checkpoint.restore()
    save_every = max(CHECKPOINT_EVERY_STEPS, len(batches) // MOST_CHECKPOINTS)
    validate_every = max(VALIDATE_EVERY_STEPS, len(batches) // MOST_VALIDATIONS)
    with tqdm(range(done, len(batches)), initial=done, total=len(batches), desc=run.title, mininterval=2) as steps:
        for step in steps:
            torch.manual_seed(run.seed * len(batches) + step)  # a step's noise is the same after a resume
            ramp = min((step + 1) / (WARM_UP_SHARE * len(batches)), 1 - step / len(batches)) if run.ramped else 1
            for name, group in zip(run.weights, optimizer.param_groups, strict=True):
                group["lr"] = run.rate(name) * ramp
            with torch.autocast(device, run.precision, enabled=run.precision is not None):
                value = loss(batches[step])
            scaler.scale(value).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(run.weights.values(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            curve.training.append(value.item() if scaler.is_enabled() else _finite(value.item()))  # it skips overflows
            last = step + 1 == len(batches)
            if validate and ((step + 1) % validate_every == 0 or last):
                torch.manual_seed(run.seed)
                with torch.no_grad():
                    curve.validation.append((step + 1, _finite(validate())))
            steps.set_postfix(curve.latest(), refresh=False)
            if (step + 1) % save_every == 0 or last:
                checkpoint.save(step + 1, curve)
    return curve


def _finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise EngineError("Training diverged, so no model was saved. Try more examples or another --seed.")
    return loss


def add_adapter(model: Any, modules: str, rank: int, *, transposed: bool = False) -> None:
    """Freezes the rest of `model`. GPT-2's linear layers keep their weights `transposed`."""
    lora = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=modules, fan_in_fan_out=transposed)
    inject_adapter_in_model(lora, model)


def adapter_factors(model: Any) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    layers: dict[str, Any] = {name: layer for name, layer in model.named_modules() if isinstance(layer, LoraLayer)}
    return {
        name: (layer.lora_A["default"].weight, layer.lora_B["default"].weight * layer.scaling["default"])
        for name, layer in layers.items()
    }


def set_adapter(model: Any, factors: dict[str, tuple[torch.Tensor, torch.Tensor]]) -> None:
    for name, (down, up) in factors.items():
        layer = model.get_submodule(name)
        layer.lora_A["default"].weight.data.copy_(down)
        layer.lora_B["default"].weight.data.copy_(up.float() / layer.scaling["default"])


def trainable(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def train_adapter(
    model: Any,
    batches: Sequence[T],
    loss: Callable[[T], torch.Tensor],
    recipe: Recipe,
    out: Path,
    about: dict[str, str] | None = None,
) -> Path:
    """Returns the adapter's file, which has `about` as its metadata."""
    torch.manual_seed(recipe.seed)
    add_adapter(model, recipe.modules, recipe.rank)
    weights = trainable(model)
    for weight in weights.values():
        weight.data = weight.data.float()  # small updates would vanish in half precision
    precision = torch.bfloat16 if model.dtype == torch.bfloat16 else None
    run = Run(out, identity(recipe, batches), weights, lambda _: recipe.learning_rate, recipe.seed, precision)
    optimise(run, batches, loss)
    save_adapter(out / "adapter.safetensors", adapter_factors(model), about=about)
    return out / "adapter.safetensors"
