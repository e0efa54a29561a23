import math
import os
import uuid
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import pytest
from cachetools import cached
from hypothesis import settings

from engine.settings import EngineSettings, HostSettings
from tests.postgres import postgres_server, programs

ROOT = Path(__file__).parents[1]
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NOWHERE = "127.0.0.1:9"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if "postgres" in item.fixturenames:
        item.add_marker(pytest.mark.slow)


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has its own data and working folders, and no way to the real platforms."""
    for name in list(os.environ):
        if name.startswith("STAYTRUE_") or name.endswith("_BOT_TOKEN"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("STAYTRUE_ENGINE__READER", "small")
    monkeypatch.setenv("STAYTRUE_WEB__PORT", "0")
    monkeypatch.setenv("STAYTRUE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("STAYTRUE_TELEGRAM__BASE_URL", f"http://{NOWHERE}")
    monkeypatch.setenv("STAYTRUE_DISCORD__API_URL", f"http://{NOWHERE}")
    monkeypatch.setenv("STAYTRUE_DISCORD__GATEWAY_URL", f"ws://{NOWHERE}")
    monkeypatch.setattr("engine.writers.rivals.FOLDER", tmp_path / "rivals")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def ample_memory(monkeypatch):
    """For the default engine, and never for its reader, whatever this machine has."""
    monkeypatch.setattr("engine.loading.capacity.CPU_BYTES", 0)
    monkeypatch.setattr("engine.reader.choice.LEAST_BYTES", math.inf)


@pytest.fixture(scope="session")
def data():
    folder = ROOT / os.environ.get("TEST_DATA", "../shared/data")
    if not folder.is_dir():
        missing(f"the public corpora in {folder}")
    return folder


@pytest.fixture(scope="session")
def postgres():
    if not (programs() and find_spec("psycopg")):
        missing("PostgreSQL's programs and the postgres extra")
    with postgres_server() as url:
        yield url


@pytest.fixture
def postgres_url(postgres):
    """An empty database."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{postgres}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield f"{postgres}/{name}"
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def url(request, home, monkeypatch):
    """Runs the test once on each database, which the settings then name."""
    url = f"sqlite:///{home}/staytrue.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    monkeypatch.setenv("STAYTRUE_DATABASE__URL", url)
    return url


@pytest.fixture(scope="session")
def models():
    """The real small reader, NLI model and embedders, loaded once. The NLI model's answers are kept."""
    from engine.reader.models import Models
    from tests.shared_states import SharedStates

    models = Models(HostSettings(device="cpu", reader="small"))
    with patch("engine.reader.reader.States", SharedStates):
        models.reader_for(EngineSettings())
    for nli in (models.judge.nli, models.general):
        nli.logits = cached({}, key=tuple)(nli.logits)
    return models
