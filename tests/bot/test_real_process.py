"""`staytrue run` itself, with the smallest real model, on both loopback platforms at once."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import pytest

from bot.app import open_database
from bot.chat import sessions
from bot.config.settings import load_config
from bot.markup import UNFINISHED
from bot.personas.library import bundled
from tests.conftest import SMALL_MODEL
from tests.fakes import discord, telegram
from tests.fakes.server import until

pytestmark = pytest.mark.slow

OWNER, STRANGER = 1, 3


@pytest.fixture
async def fakes(monkeypatch):
    async with telegram.FakeTelegram() as first, discord.FakeDiscord() as second:
        settings = {"ENGINES__CHAT__MODEL": SMALL_MODEL, "ENGINES__CHAT__MAX_TOKENS": "20"}
        settings |= {"TELEGRAM__OWNERS": "1", "DISCORD__OWNERS": "1"}
        environment = first.environment | second.environment | {f"STAYTRUE_{k}": v for k, v in settings.items()}
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        yield first, second


@asynccontextmanager
async def running(log, *awaited, **environment):
    with log.open("w") as file:
        command = sys.executable, "-m", "bot", "run", "--headless"
        process = await asyncio.create_subprocess_exec(*command, stderr=file, env=os.environ | environment)
    try:
        await until(lambda: process.returncode is not None or all(text in log.read_text() for text in awaited))
        assert all(text in log.read_text() for text in awaited), log.read_text()
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def ask(fake, user, text):
    count = len(fake.sent)
    (fake.command if text.startswith("/") else fake.say)(user, text)
    sent = (await until(lambda: fake.sent[count:]))[0]
    await until(lambda: not sent.text.endswith(UNFINISHED))
    return sent.text


async def test_chat_swap_refusal_and_restart(fakes, tmp_path):
    log, replies = tmp_path / "log", {}
    async with running(log, "Telegram is connected", "Discord is connected") as process:
        for fake in fakes:
            assert "Juno speaks here now" in await ask(fake, OWNER, "/swap juno")
            assert (await ask(fake, STRANGER, "/swap bramble all")).startswith("Only the bot's owners")
            replies[fake] = [await ask(fake, OWNER, "Where were you born?")]
        async with running(tmp_path / "second", "Another `staytrue run`") as second:
            assert await second.wait() == 1
        process.terminate()
        assert await process.wait() == 0
    assert "Traceback" not in log.read_text()

    async with running(log, "Telegram is connected", "Discord is connected"):
        for fake in fakes:
            replies[fake].append(await ask(fake, OWNER, "What do you grow?"))
            assert "Speaking here: Juno" in await ask(fake, OWNER, "/whoami")
    with open_database(load_config()) as db, db.snapshot() as store:
        for fake, (first, second) in replies.items():
            messages = store.personal_data.export(f"{fake.name}:{OWNER}")["messages"]
            assert [message["text"] for message in messages] == [
                bundled("juno").greeting,
                "Where were you born?",
                first,
                "What do you grow?",
                second,
            ]
            assert {message["persona"] for message in messages} == {"juno"}
            assert sessions.APOLOGY not in (first, second)


async def test_one_bad_token_stops_neither_the_other_platform_nor_shows_in_the_log(fakes, tmp_path):
    log = tmp_path / "log"
    async with running(log, "refused the token", "Discord is connected", TELEGRAM_BOT_TOKEN="1000:mistyped-secret"):
        assert "Telegram: stopped" in await ask(fakes[1], OWNER, "/status")
    assert "secret" not in log.read_text()
    assert "Traceback" not in log.read_text()
