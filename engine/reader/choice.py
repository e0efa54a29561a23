"""Which reader an engine gets. It needs no model, so that a report with nothing to score loads none."""

import hashlib
from pathlib import Path

from engine.assets import ASSETS
from engine.errors import EngineError
from engine.loading.memory import installed_bytes
from engine.reader.judge.version import judge_folder, judge_version
from engine.settings import EngineSettings, HostSettings

SHIPPED, SHIPPED_SMALL = ASSETS / "reader.safetensors", ASSETS / "small_reader.safetensors"
LEAST_BYTES = 3.6e9  # what a machine that is sold with 4 GB reports


def reader_file(settings: HostSettings, engine: EngineSettings) -> Path:
    if settings.reader:
        return SHIPPED_SMALL if settings.reader.lower() == "small" else Path(settings.reader).expanduser()
    return SHIPPED_SMALL if engine.is_light or installed_bytes() < LEAST_BYTES else SHIPPED


def scores_version(settings: HostSettings, reader: Path) -> str:
    try:
        digest = hashlib.sha256(reader.read_bytes()).hexdigest()
    except OSError as error:
        raise no_reader(reader, error.strerror or "") from error
    return f"{judge_version(judge_folder(settings.judge))}-{digest[:8]}"


def no_reader(file: Path, why: str) -> EngineError:
    return EngineError(
        f"{file} is no reader for this release ({why}). Leave engine.reader empty, or set it to what "
        "`staytrue train reader` writes now."
    )
