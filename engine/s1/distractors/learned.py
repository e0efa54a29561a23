"""A trained Distractor Memory with its query network, on disk and as a selector.

The file is an adapter for the query network (engine/loading/adapters.py) with three more tensors, `keys`, `values`
and `ages`. Its metadata names the network and lists what the values point to: personas, and from format 2 on also the
names of worlds that are made from the character's own facts.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from transformers import AutoModel

from engine.api import Turn
from engine.errors import EngineError
from engine.index.client import Index
from engine.loading.adapters import merge_adapter, save_adapter
from engine.loading.devices import Placement
from engine.loading.hub import load_model, load_tokenizer, locate
from engine.s1.distractors.bundled import Facts
from engine.s1.distractors.memory import EMPTY, DistractorMemory
from engine.s1.distractors.selectors import OWN_WORLDS, QUERY_FACTS, Choice
from engine.text import fold

FORMAT, KEY = 2, "staytrue_distractors"
QUERY_TURNS, QUERY_TOKENS = 2, 128
LOOKED_UP = 64  # slots, of which many may name the same persona


class QueryNetwork:
    def __init__(self, name: str, device: str) -> None:
        self.name = name
        self.model = load_model(AutoModel, name, Placement(device, torch.float32))
        self._tokenizer = load_tokenizer(name)
        self._averages = (locate(name) / "modules.json").exists()  # a sentence encoder was trained for the mean

    def queries(self, contexts: Sequence[tuple[Facts, Sequence[Turn]]]) -> Tensor:
        """Unit vectors on the CPU, [contexts, width]."""
        inputs = self._tokenizer(
            [fold(" ".join(facts[:QUERY_FACTS])) for facts, _ in contexts],
            [fold(" ".join(turn.text for turn in history[-QUERY_TURNS:])) for _, history in contexts],
            padding=True,
            truncation=True,
            max_length=QUERY_TOKENS,
            return_tensors="pt",
        ).to(self.model.device)
        hidden = self.model(**inputs).last_hidden_state
        pooled = (hidden * inputs["attention_mask"][..., None]).sum(dim=1) if self._averages else hidden[:, 0]
        return torch.nn.functional.normalize(pooled, dim=-1).cpu()


def save_memory(
    path: Path, memory: DistractorMemory, encoder: str, factors: dict[str, tuple[Tensor, Tensor]], choices: list[Choice]
) -> None:
    about = json.dumps({"format": FORMAT, "encoder": encoder, "personas": choices})
    save_adapter(path, factors, vars(memory), {KEY: about})


class MemorySelector:
    def __init__(self, path: Path, device: str) -> None:
        try:
            with safe_open(path, framework="pt") as file:
                about = json.loads((file.metadata() or {})[KEY])
                if about["format"] > FORMAT:
                    raise EngineError(f"{path} was written by a newer Staytrue. Upgrade Staytrue to use it.")
                self._memory = DistractorMemory(*(file.get_tensor(name) for name in ("keys", "values", "ages")))
        except (OSError, SafetensorError) as error:
            raise EngineError(f"The memory {path} is missing or cut off ({error}). Restore it or train it.") from error
        except (KeyError, ValueError):
            raise EngineError(f"{path} is not a file from `staytrue train distractors`. Check the setting.") from None
        self._choices: list[Choice] = [one if one in OWN_WORLDS else tuple(one) for one in about["personas"]]
        self._network = QueryNetwork(about["encoder"], device)
        merge_adapter(self._network.model, path)
        self._index = Index()

    @torch.inference_mode()
    def ranked(self, facts: Facts, history: Sequence[Turn]) -> Sequence[Choice]:
        keys = self._memory.keys[: int((self._memory.values != EMPTY).sum())].float().numpy()
        slots = self._index.nearest("keys", keys, self._network.queries([(facts, history)])[0].numpy(), LOOKED_UP)
        return [self._choices[index] for index in self._memory.values[slots].tolist()]
