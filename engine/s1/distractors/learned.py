"""A trained Distractor Memory with its query network, on disk and as a selector.

The file is an adapter for the query network (engine/loading/adapters.py) with three more tensors, `keys`, `values`
and `ages`. Its metadata names the network and lists what the values point to: personas, and from format 2 on also the
names of worlds that are made from the character's own facts.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, get_args

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from transformers import AutoModel

from engine.api import Turn
from engine.errors import EngineError
from engine.loading.adapters import merge_adapter, save_adapter
from engine.loading.devices import Placement
from engine.loading.hub import load_model, load_tokenizer, locate
from engine.s1.distractors.bundled import Facts
from engine.s1.distractors.memory import EMPTY, DistractorMemory
from engine.s1.distractors.selectors import QUERY_FACTS
from engine.text import fold

FORMAT, KEY = 2, "staytrue_distractors"
QUERY_TURNS, QUERY_TOKENS = 2, 128
LOOKED_UP = 64  # slots, of which many may name the same persona

OwnWorld = Literal["rivals", "factless"]
OWN_WORLDS: tuple[OwnWorld, ...] = get_args(OwnWorld)
Choice = Facts | OwnWorld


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
        self._knows_own_worlds = any(
            value != EMPTY and self._choices[value] in OWN_WORLDS for value in self._memory.values.tolist()
        )
        self._network = QueryNetwork(about["encoder"], device)
        merge_adapter(self._network.model, path)

    def ranked(self, facts: Facts, history: Sequence[Turn]) -> Iterable[Facts]:
        return [one for one in self._nearest(facts, history) if not isinstance(one, str)]

    def own_world(self, facts: Facts, history: Sequence[Turn]) -> OwnWorld | None:
        """The world to make from the character's own facts, if that did best in the nearest context."""
        if not self._knows_own_worlds:
            return None
        first = self._nearest(facts, history)[0]
        return first if isinstance(first, str) else None

    @torch.inference_mode()
    def _nearest(self, facts: Facts, history: Sequence[Turn]) -> list[Choice]:
        slots = self._memory.nearest(self._network.queries([(facts, history)])[0], LOOKED_UP)
        return [self._choices[index] for index in self._memory.values[slots].tolist()]
