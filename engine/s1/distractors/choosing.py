"""The selector that a setting names."""

from functools import cache
from pathlib import Path

from engine.assets import ASSETS
from engine.reader.models import Models
from engine.s1.distractors.learned import MemorySelector
from engine.s1.distractors.selectors import DistanceSelector, FixedSelector, Selector
from engine.settings import SelectorName

_loaded = cache(MemorySelector)


def selector_named(name: SelectorName, memory: str, models: Models) -> Selector:
    match name:
        case "random":
            return FixedSelector()
        case "premise" | "factless":
            return FixedSelector(("factless",))
        case "rivals":
            return FixedSelector(("rivals",))
        case "nearest" | "farthest":
            return DistanceSelector(models.embedder, nearest=name == "nearest")
    return _loaded(Path(memory).expanduser() if memory else ASSETS / "distractors.safetensors", models.placement.device)
