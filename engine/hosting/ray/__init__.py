"""`staytrue serve-engine`. Importing this package imports no Ray, so that its environment can be set first."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import constants
from platformdirs import user_cache_path


@contextmanager
def quiet_ray_environment() -> Iterator[None]:
    """Ray asks cloud metadata addresses at start, even with usage statistics off, unless HOME holds this file."""
    before = dict(os.environ)
    with TemporaryDirectory(prefix="staytrue-ray-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}", encoding="utf-8")
        # The models stay where they are.
        os.environ.setdefault("HF_HOME", constants.HF_HOME)
        os.environ.setdefault("XDG_CACHE_HOME", str(user_cache_path()))
        os.environ.update(HOME=home, RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


def token_variables() -> dict[str, str]:
    """For a Ray that Staytrue starts. Its own ports run whatever code they are sent, so they too must ask who calls."""
    return {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
