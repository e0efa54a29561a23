"""Which adapter a speaker gets, and which copy of its model the reader then shares."""

from pathlib import Path

from engine.assets import ASSETS
from engine.errors import EngineError
from engine.loading.adapters import is_above_the_reader
from engine.settings import DEFAULT_MODELS, SMALL_MODEL, EngineSettings

SHIPPED_ADAPTERS = {DEFAULT_MODELS["chat"]: ASSETS / "company.safetensors", SMALL_MODEL: ASSETS / "speaker.safetensors"}
_SHARED: dict[str, Path | None] = {}  # by model, the adapter of a speaker whose lower layers are the reader's


def speakers_adapter(settings: EngineSettings) -> Path | None:
    adapter = shipped = SHIPPED_ADAPTERS.get(settings.source)
    if settings.adapter == "none":
        adapter = None
    elif settings.adapter != "auto" and not (adapter := Path(settings.adapter).expanduser().absolute()).is_file():
        raise EngineError(f'There is no adapter at {adapter}. Check the setting, or set adapter = "auto".')
    if shipped and not (is_terse(shipped) or is_terse(adapter)):
        _SHARED[settings.source] = adapter
    return adapter


def readers_adapter(model: str) -> Path | None:
    return _SHARED.get(model, SHIPPED_ADAPTERS.get(model))


def is_terse(adapter: Path | None) -> bool:
    """Whether it was taught with the short prompt, in every part of its model."""
    return adapter is not None and not is_above_the_reader(adapter)
