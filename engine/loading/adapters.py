"""Low-rank adapters on disk: one safetensors file, folded into the base model at load.

The file holds `MODULE.A` and `MODULE.B` for each adapted linear layer, with the scale already in B.
Folding them in costs nothing per call, and keeps peft out of the running bot.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from engine.errors import EngineError

FORMAT = "1"
# The metadata of a speaker's adapter that takes the whole prompt, and changes no layer that the reader uses.
ABOVE_THE_READER = {"layers": "upper"}

Changes = dict[str, tuple[torch.Tensor, torch.Tensor]]


def save_adapter(
    path: Path,
    factors: dict[str, tuple[torch.Tensor, torch.Tensor]],
    more: dict[str, torch.Tensor] | None = None,
    about: dict[str, str] | None = None,
) -> None:
    """`more` and `about` are tensors and metadata that travel with it."""
    tensors = {
        f"{module}.{side}": factor.detach().to("cpu", torch.float16).contiguous()
        for module, pair in factors.items()
        for side, factor in zip("AB", pair, strict=True)
    }
    save_file(tensors | (more or {}), path, metadata={"staytrue_adapter": FORMAT} | (about or {}))


def stack_adapters(paths: list[Path], out: Path) -> None:
    """One adapter that makes the changes of all of `paths`, which adapt the same layers."""
    parts = [load_file(path) for path in paths]
    tensors = {key: torch.cat([part[key] for part in parts], dim=0 if key.endswith(".A") else 1) for key in parts[0]}
    save_file(tensors, out, metadata={"staytrue_adapter": FORMAT})


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, framework="pt") as file:
            if (file.metadata() or {}).get("staytrue_adapter") != FORMAT:
                raise EngineError(f"{path} is not an adapter that this release can read. Train it again.")
            yield file
    except (OSError, SafetensorError) as error:
        raise EngineError(
            f"The adapter {path} is missing or cut off ({error}). Restore it or train it again."
        ) from error


def is_above_the_reader(path: Path) -> bool:
    with _opened(path) as file:
        return bool(ABOVE_THE_READER.items() <= file.metadata().items())


def scale_adapter(path: Path, strength: float, out: Path) -> None:
    with _opened(path) as file:
        tensors = {key: file.get_tensor(key) * (strength if key.endswith(".B") else 1) for key in file.keys()}  # noqa: SIM118
        save_file(tensors, out, metadata=file.metadata())


def adapter_changes(model: torch.nn.Module, path: Path) -> Changes:
    """For each weight of `model` that the adapter changes, the two matrices whose product is added to it."""
    with _opened(path) as file:
        changes = {
            f"{module}.weight": (file.get_tensor(f"{module}.B").float(), file.get_tensor(f"{module}.A").float())
            for module in {key.rpartition(".")[0] for key in file.keys() if "." in key}  # noqa: SIM118 - not a dict
        }
    shapes = {name: weight.shape for name, weight in model.named_parameters()}
    for name, (left, right) in changes.items():
        if shapes.get(name) != (left.shape[0], right.shape[1]):
            raise EngineError(f"The adapter {path} was trained for another model ({name} does not fit).")
    return changes


@torch.no_grad()
def merge_adapter(model: torch.nn.Module, path: Path) -> None:
    for name, (left, right) in adapter_changes(model, path).items():
        weight = model.get_parameter(name)
        weight.copy_(weight.float() + (left @ right).to(weight.device))


def placed(changes: Changes, device: torch.device | str, dtype: torch.dtype) -> Changes:
    return {name: (left.to(device, dtype), right.to(device, dtype)) for name, (left, right) in changes.items()}


@contextmanager
def applied(model: torch.nn.Module, changes: Changes) -> Iterator[None]:
    """For a model that is also wanted as it is."""

    def add(left: torch.Tensor, right: torch.Tensor, _layer: Any, inputs: Any, output: torch.Tensor) -> Any:
        return output + inputs[0] @ right.T @ left.T

    with ExitStack() as hooks:
        for name, factors in changes.items():
            layer = model.get_submodule(name.removesuffix(".weight"))
            hooks.enter_context(layer.register_forward_hook(partial(add, *factors)))
        yield
