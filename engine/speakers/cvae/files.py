"""A trained UA-CVAE on disk: one safetensors file, with its configuration as JSON in the metadata.

It holds `token_types` and `latent.*`, and then either every `gpt2.*` weight, or `gpt2.MODULE.A` and `gpt2.MODULE.B`
for each adapted layer, with the scale already in B.
"""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from engine.assets import ASSETS
from engine.errors import EngineError
from engine.files import replacing
from engine.settings import DEFAULT_MODELS
from engine.speakers.cvae.config import FORMAT, CvaeConfig
from engine.speakers.cvae.network import Cvae

STARTER = ASSETS / "ua-cvae.safetensors"
KEY = "staytrue_ua_cvae"


def save_cvae(model: Cvae, factors: dict[str, tuple[Tensor, Tensor]], path: Path) -> None:
    """With no `factors`, all of GPT-2 is saved. With them, the file is in half precision."""
    tensors = {name: value for name, value in model.state_dict().items() if not name.startswith("gpt2.")}
    if factors:
        tensors |= {
            f"gpt2.{name}.{side}": one for name, pair in factors.items() for side, one in zip("AB", pair, strict=True)
        }
    else:
        tensors |= dict(model.gpt2.named_parameters("gpt2"))
    halved = {name for name, value in tensors.items() if factors and not name.endswith(("centre", "spread"))}
    stored = {
        name: (one.half() if name in halved else one).detach().cpu().contiguous() for name, one in tensors.items()
    }
    with replacing(path) as partial:
        save_file(stored, partial, metadata={KEY: model.config.model_dump_json()})


@torch.no_grad()
def load_cvae(source: str, device: str) -> Cvae:
    path = STARTER if source == DEFAULT_MODELS["ua-cvae"] else Path(source).expanduser()
    model = Cvae(config_of(path), device)
    tensors, weights = load_file(path, device=device), model.state_dict()
    needed = {name for name in weights if not name.startswith("gpt2.")}
    adapted = {name[:-2] for name in tensors if name.endswith((".A", ".B"))}
    needed |= {f"{name}.{side}" for name in adapted for side in "AB"} or set(dict(model.gpt2.named_parameters("gpt2")))
    if missing := sorted(needed - tensors.keys()):
        raise EngineError(f"{path} does not match its own configuration: it lacks {missing[0]}. Train it again.")
    for name in tensors:
        module, _, side = name.rpartition(".")
        if side == "A":
            continue
        try:
            weight, value = weights[f"{module}.weight" if side == "B" else name], tensors[name].float()
            if side == "B":
                value = (value @ tensors[f"{module}.A"].float()).T  # GPT-2 keeps its weights transposed
            if value.shape != weight.shape:
                raise KeyError(name)
        except (KeyError, RuntimeError):
            raise EngineError(
                f'{path} does not fit "{model.config.base}": {name} has no place of its shape there. '
                "Restore the model that it was trained on, or train it again."
            ) from None
        weight.copy_(weight + value if side == "B" else value)
    return model


def config_of(path: Path) -> CvaeConfig:
    if not path.is_file():
        raise EngineError(f"There is no file {path}. Set `model` to the file that `staytrue train ua-cvae` names.")
    try:
        with safe_open(path, framework="pt") as file:
            stored = json.loads((file.metadata() or {})[KEY])
        if stored["format"] > FORMAT:
            raise EngineError(f"{path} was written by a newer Staytrue. Upgrade Staytrue to use it.")
        return CvaeConfig.model_validate(stored)
    except (OSError, SafetensorError) as error:
        raise EngineError(f"{path} is cut off or damaged ({error}). Copy it again, or train it again.") from error
    except (KeyError, TypeError, ValueError):
        raise EngineError(f"{path} is not a UA-CVAE. Use the file that `staytrue train ua-cvae` names.") from None
