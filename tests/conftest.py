import os
from pathlib import Path

import pytest
from hypothesis import settings

from engine.settings import EngineSettings

ROOT = Path(__file__).parents[1]
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NOWHERE = "127.0.0.1:9"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has its own data and working folders, and no way to the real platforms."""
    for name in list(os.environ):
        if name.startswith("STAYTRUE_") or name.endswith("_BOT_TOKEN"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("STAYTRUE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("STAYTRUE_TELEGRAM__BASE_URL", f"http://{NOWHERE}")
    monkeypatch.setenv("STAYTRUE_DISCORD__API_URL", f"http://{NOWHERE}")
    monkeypatch.setenv("STAYTRUE_DISCORD__GATEWAY_URL", f"ws://{NOWHERE}")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the public corpora in {folder}")
    return folder


@pytest.fixture(scope="session")
def models():
    """The real judge and embedder, loaded once."""
    from engine.models import Models

    return Models(EngineSettings(device="cpu"))
