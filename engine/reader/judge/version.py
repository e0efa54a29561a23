"""Which judge this is. It needs no model, so that a report with nothing to score loads none."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from engine.assets import ASSETS
from engine.errors import EngineError
from engine.loading.memory import installed_bytes
from engine.settings import EngineSettings, HostSettings

SHIPPED, SHIPPED_LARGE = ASSETS / "judge", ASSETS / "large_judge"
ADAPTER_FILE = "adapter.safetensors"
THRESHOLDS_FILE = "thresholds.json"
MODEL_FILE = "model.txt"  # a large judge's: the name of the model that its adapter is for
# The default engine and the large judge together. Memory that is free would give two processes different judges.
LARGE_BYTES = 7.5e9
# Raise it when a change to the code changes scores.
RULES = 4


@dataclass(frozen=True)
class Thresholds:
    relevance: float  # below this cosine, two texts are unrelated and the model is not asked
    fact: float  # from this probability on, a conflict with a fact is flagged
    earlier: float  # the same for an earlier turn, which is looser talk than a fact

    def save(self, folder: Path) -> None:
        (folder / THRESHOLDS_FILE).write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Thresholds":
        try:
            values = json.loads((folder / THRESHOLDS_FILE).read_bytes())
            return cls(*(float(values[key]) for key in ("relevance", "fact", "earlier")))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise _not_a_judge(folder, error) from error


def judge_folder(setting: str) -> Path:
    return Path(setting).expanduser() if setting else SHIPPED


def large_folder(settings: HostSettings, engines: Mapping[str, EngineSettings]) -> Path | None:
    """None if the small judge gives the scores."""
    if (wanted := settings.large_judge.lower()) not in ("auto", "always", "never"):
        return Path(settings.large_judge).expanduser()
    is_light = (engine := engines.get(settings.default)) and engine.is_light
    suits = not is_light and not settings.judge and installed_bytes() >= LARGE_BYTES
    return SHIPPED_LARGE if wanted == "always" or (wanted == "auto" and suits) else None


def large_model(folder: Path) -> str:
    try:
        return (folder / MODEL_FILE).read_text(encoding="utf-8").strip()
    except OSError as error:
        raise EngineError(
            f"{folder} holds no large judge ({error.strerror}). Set engine.large_judge to auto, always, never, or "
            "what `staytrue train judge --large` wrote."
        ) from error


def judge_version(folder: Path, large: Path | None = None, reader: str = "") -> str:
    """`reader` is the setting. It bears only on a large judge's scores."""
    digest = hashlib.sha256(f"{large_model(large)} {reader}".encode() if large else b"")
    for one in filter(None, (folder, large)):
        try:
            digest.update((one / ADAPTER_FILE).read_bytes())
        except OSError as error:
            raise _not_a_judge(one, error) from error
        digest.update(repr(Thresholds.load(one)).encode())
    return f"{RULES}-{digest.hexdigest()[:8]}"


def _not_a_judge(folder: Path, error: Exception) -> EngineError:
    return EngineError(f"{folder} holds no judge ({error}). Set engine.judge to what `staytrue train judge` wrote.")
