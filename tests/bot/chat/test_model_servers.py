"""The whole bot on an outside model server."""

import asyncio
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from bot.app import load_engine
from bot.cli import cli
from bot.config.settings import load_config
from bot.errors import UserError
from bot.ops.health import ENGINE
from tests.bot.conftest import ALICE, OWNER
from tests.conftest import NOWHERE
from tests.fakes.model_server import MODEL, FakeModelServer, error


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr("bot.cli.options.configure_logging", lambda secrets: None)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    async with FakeModelServer() as server:
        yield server


def using(url, **more):
    settings = {"kind": "openai", "url": url, "guard": False, "recall": False} | more
    return {"engine__default": "own"} | {f"engines__own__{key}": value for key, value in settings.items()}


async def run(line, stdin=None):
    return (await asyncio.to_thread(CliRunner().invoke, cli, line.split(), stdin, catch_exceptions=False)).output


async def test_why_and_privacy_say_where_a_reply_came_from(server, unstarted):
    bot = await unstarted.start(
        **using(server.url, fallback="far"), engines__far__kind="openai", engines__far__url="https://models.example/v1"
    )
    assert await bot.ask(ALICE, "Is it late?") == "Indeed it is."
    assert "S1 had no part" in await bot.ask(ALICE, "/why")
    privacy = await bot.ask(ALICE, "/privacy")
    assert "models.example" in privacy
    assert "127.0.0.1" not in privacy
    assert "never used to train" not in privacy


async def test_the_user_gets_a_reply_and_the_owner_the_cause(server, unstarted):
    bot = await unstarted.start(**using(server.url, fallback="chat"))
    server.failures = [error(402, "Insufficient credits")]
    assert await bot.ask(ALICE, "Hello") == "Odile heard Hello."
    assert "out of credit" in bot.services.health.outages[ENGINE].cause
    assert "out of credit" in await bot.ask(OWNER, "/status")
    why = await bot.ask(ALICE, "/why")
    assert ("S1 had no part" in why, "credit" in why) == (False, False)


async def test_the_bot_starts_while_its_server_is_down(unstarted):
    bot = await unstarted.start(**using(f"http://{NOWHERE}"))
    assert "cannot be reached" in await load_engine(bot.services)


async def test_init_finds_a_model_and_doctor_gets_a_reply_with_the_key_in_dot_env(server, monkeypatch, models):
    monkeypatch.setattr("engine.reader.models.Models", lambda *settings: models)
    monkeypatch.setattr("engine.writers.openai.finding.USUAL_URLS", (f"http://{NOWHERE}/v1", server.url))
    assert f"1. {MODEL}, on Ollama" in await run("init --look", "1\n")
    server.key, server.replies = "open-sesame", ["I restore old clocks."]
    assert "refuses the key" in await run("doctor")
    with Path("config.toml").open("a") as config, Path(".env").open("a") as env:
        config.write('api_key_env = "Own_Key"\n')
        env.write("Own_Key=open-sesame\nHF_TOKEN=hf_own\n")
    assert "I restore old clocks." in await run("doctor")
    from huggingface_hub import get_token

    assert get_token() == "hf_own"
    assert {"open-sesame", "hf_own"} <= set(load_config().secrets)
    assert "[engines.own]" in await run("init --look", "1\n")


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        ('kind = "openai"', "needs a url"),
        ('url = "http://localhost:1"', 'Add kind = "openai"'),
        ('kind = "openai"\nurl = "localhost:11434"', "like http://localhost:11434/v1"),
        ('kind = "openai"\nurl = "http://me:secret@box/v1"', "no key in it"),
        ('fallback = "nobody"', 'no engine "nobody"'),
        ('fallback = "small"\n[engines.small]\nfallback = "Own"', "circle"),
    ],
)
def test_a_wrong_setting_is_named(lines, named):
    Path("config.toml").write_text(f"[engines.own]\n{lines}\n")
    with pytest.raises(UserError, match=named):
        load_config()
