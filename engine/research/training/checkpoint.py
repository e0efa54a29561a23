"""A training run's state between two steps, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from engine.errors import EngineError
from engine.files import replacing


@dataclass
class Curve:
    training: list[float] = field(default_factory=list)  # the loss of each step
    validation: list[tuple[int, float]] = field(default_factory=list)  # after so many steps

    def latest(self) -> dict[str, str]:
        held_out = {"held out": f"{self.validation[-1][1]:.3f}"} if self.validation else {}
        return {"loss": f"{self.training[-1]:.3f}", **held_out}


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: str  # identifies the data and the recipe
    weights: dict[str, torch.Tensor]
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler

    def save(self, step: int, curve: Curve) -> None:
        tensors = {name: weight.detach() for name, weight in self.weights.items()}
        for name, weight in self.weights.items():
            tensors |= {f"{name}/{key}": value for key, value in self.optimizer.state.get(weight, {}).items()}
        state = {"curve": json.dumps(asdict(curve)), "scaler": json.dumps(self.scaler.state_dict())}
        with replacing(self.path) as partial:
            save_file(tensors, partial, metadata={"run": self.run, "step": str(step), **state})

    def restore(self) -> tuple[int, Curve]:
        """Returns how many steps are already done, and their losses."""
        if not self.path.exists():
            return 0, Curve()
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
        if scale := json.loads(saved.get("scaler", "{}")):
            self.scaler.load_state_dict(scale)
        return int(saved["step"]), Curve(**json.loads(saved.get("curve", "{}")))
