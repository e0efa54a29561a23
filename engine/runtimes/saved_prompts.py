"""Personas' key-value caches on disk, so that a start need not compute them again. They hold no chat."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from engine.files import write_whole

log = logging.getLogger(__name__)

KEPT_FILES = 16  # the last used; with the default model, 37 MB for each thousand tokens


class SavedPrompts:
    def __init__(self, folder: Path, adapter: bytes = b"") -> None:
        """The folder is one converted model's own. `adapter` is one that is applied on top of that."""
        self._folder, self.model, self._adapter = folder, folder.parent.name, hashlib.sha256(adapter).digest()

    def load(self, tokens: Sequence[int]) -> Tensor | None:
        with suppress(OSError, SafetensorError):
            states = load((file := self._file(tokens)).read_bytes())["states"]
            file.touch()
            return states
        return None

    def save(self, tokens: Sequence[int], states: Tensor) -> None:
        try:
            self._folder.mkdir(exist_ok=True)
            write_whole(self._file(tokens), save({"states": states.contiguous()}))
            for old in sorted(self._folder.iterdir(), key=lambda file: -file.stat().st_mtime_ns)[KEPT_FILES:]:
                old.unlink()
        except OSError as error:
            log.info("A persona's prompt is not kept for the next start: %s", error)

    def _file(self, tokens: Sequence[int]) -> Path:
        return (
            self._folder / f"{hashlib.sha256(repr(list(tokens)).encode() + self._adapter).hexdigest()[:32]}.safetensors"
        )
