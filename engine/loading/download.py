"""Downloads a model into the hub's cache, having said how large it is."""

import hashlib
import logging
import shutil
from pathlib import Path

from filelock import FileLock
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url, snapshot_download
from huggingface_hub.file_download import http_get, repo_folder_name
from huggingface_hub.utils import build_hf_headers, disable_progress_bars  # type: ignore[attr-defined]

from engine.errors import EngineError
from engine.loading.progress import under_way
from engine.settings import DEFAULT_MODELS

log = logging.getLogger(__name__)

LARGE_BYTES = 10**9
# What else a first run with this model writes: its 4-bit copy, and the small models that check replies.
FURTHER_BYTES = {DEFAULT_MODELS["chat"]: 3.2e9}


def download(model: str, main_file: str, patterns: list[str], ignored: str = "*/*") -> Path:
    """At the commit that `main_file` is served from. A mirror's API may name a newer one, whose files it lacks."""
    commit = hf_hub_download(model, main_file, dry_run=True).commit_hash
    with disable_progress_bars():
        wanted = snapshot_download(
            model, revision=commit, allow_patterns=patterns, ignore_patterns=ignored, dry_run=True
        )
    missing = [file for file in wanted if file.will_download]
    blobs = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=model, repo_type="model"), "blobs")
    blobs.mkdir(parents=True, exist_ok=True)
    size = sum(file.file_size or 0 for file in missing) - sum(one.stat().st_size for one in blobs.glob("*.partial"))
    needed, free = size + FURTHER_BYTES.get(model, 0), shutil.disk_usage(blobs).free
    if needed > free:
        raise EngineError(
            f'The model "{model}" needs {needed / 1e9:.1f} GB of disk, and {free / 1e9:.1f} GB is free in '
            f'{constants.HF_HUB_CACHE}. Make room, or choose a smaller engine, such as default = "small".'
        )
    log.info("Downloading %s, once. This needs %.1f GB of disk, and goes on after a stop.", model, needed / 1e9)
    before = _bytes_in(blobs)
    with under_way(f"Downloading {model} ({size / 1e9:.1f} GB)", lambda: (_bytes_in(blobs) - before) / max(size, 1)):
        for file in missing:
            if (file.file_size or 0) >= LARGE_BYTES:
                _resume(hf_hub_url(model, file.filename, revision=commit), file.filename, blobs)
        folder = snapshot_download(model, revision=commit, allow_patterns=patterns, ignore_patterns=ignored)
    hf_hub_download(model, main_file)  # records the commit as the main branch's, for starts with no connection
    return Path(folder)


def _bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def _resume(url: str, name: str, blobs: Path) -> None:
    """The hub's client starts a file again after a stop. It finds this one in its cache, named by its SHA-256."""
    about = get_hf_file_metadata(url)
    whole, partial = blobs / str(about.etag), blobs / f"{about.etag}.partial"
    with FileLock(whole.with_suffix(".lock")):
        if whole.exists():
            return
        with partial.open("a+b") as file:
            progress = {"resume_size": file.tell(), "expected_size": about.size, "displayed_filename": name}
            http_get(url, file, headers=build_hf_headers(), **progress)  # type: ignore[arg-type]
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if digest != about.etag:
            partial.unlink()
            raise EngineError(f"{name} arrived damaged. Start again, and it is downloaded anew.")
        partial.replace(whole)
