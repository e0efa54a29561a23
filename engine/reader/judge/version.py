"""Which judge this is. It needs no model, so that a report with nothing to score loads none."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from engine.assets import ASSETS
from engine.errors import EngineError

SHIPPED = ASSETS / "judge"
ADAPTER_FILE = "adapter.safetensors"
THRESHOLDS_FILE = "thresholds.json"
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


def judge_version(folder: Path) -> str:
    try:
        digest = hashlib.sha256((folder / ADAPTER_FILE).read_bytes())
    except OSError as error:
        raise _not_a_judge(folder, error) from error
    digest.update(repr(Thresholds.load(folder)).encode())
    return f"{RULES}-{digest.hexdigest()[:8]}"


def _not_a_judge(folder: Path, error: Exception) -> EngineError:
    return EngineError(f"{folder} holds no judge ({error}). Set engine.judge to what `staytrue train judge` wrote.")
