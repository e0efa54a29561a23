"""The whole bot in this process: real adapters, database and engine, against the loopback platforms."""

import asyncio
from contextlib import AsyncExitStack
from functools import cache
from itertools import dropwhile
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from bot.app import open_database
from bot.chat import sessions
from bot.chat.reception import Reception
from bot.commands.runs import CommandRuns
from bot.config.settings import load_config
from bot.ops import lanes
from bot.platforms import service_for
from bot.platforms.discord import client as discord_client
from bot.running.watchdog import Watchdog
from bot.services import Services
from storage.backends.sqlite import Sqlite
from storage.database import Database
from tests.fakes.discord import CHANNEL, FakeDiscord
from tests.fakes.server import until
from tests.fakes.telegram import FakeTelegram
from tests.fakes.writer import ScriptedEngines, ScriptedWriter

OWNER, ADMIN, ALICE, BOB = 1, 2, 3, 4
GROUPS = {"telegram": -100, "discord": CHANNEL}
FAKES = {"telegram": FakeTelegram, "discord": FakeDiscord}


@cache
def empty_database():
    """Migrating one for each test would take longer than most tests do."""
    with TemporaryDirectory() as folder:
        Database(backend := Sqlite(Path(folder, "empty.db"))).close()
        return backend.path.read_bytes()


class CountingReception(Reception):
    accepted = 0

    async def accept(self, *arguments):
        await super().accept(*arguments)
        self.accepted += 1

    async def edited(self, message):
        await super().edited(message)
        self.accepted += 1

    async def deleted(self, keys):
        await super().deleted(keys)
        self.accepted += 1


class Running:
    def __init__(self, fake, models, monkeypatch):
        self.fake = fake
        self.group = GROUPS[fake.name]
        self.writer = ScriptedWriter()
        self._models = models
        self._monkeypatch = monkeypatch
        self._stack = AsyncExitStack()
        fake.admins.add(ADMIN)

    def id(self, number):
        return f"{self.fake.name}:{number}"

    async def start(self, **settings):
        """Stops the bot first if it runs. Settings are named as in the environment, less the prefix."""
        await self.stop()
        defaults = {
            f"{self.fake.name}__owners": OWNER,
            "engines__chat__recall": False,
            "engines__chat__guard": False,
        }
        environment = {f"STAYTRUE_{key.upper()}": str(value) for key, value in (defaults | settings).items()}
        for name, value in (environment | self.fake.environment).items():
            self._monkeypatch.setenv(name, value)
        config = load_config()
        if not (config.settings.database.url or config.default_database.exists()):
            config.default_database.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            config.default_database.write_bytes(empty_database())
        self.db = self._stack.enter_context(open_database(config))
        engine = ScriptedEngines(config.settings.engine, config.settings.engines, self.writer)
        engine.models = self._models
        platforms = {name: service_for(name, token, config.settings) for name, token in config.tokens.items()}
        self.services = Services(config, self.db, engine, platforms)
        self.watchdog = Watchdog(self.services)
        self.reception = CountingReception(self.services, CommandRuns(self.services))
        self.platform = platforms[self.fake.name]
        task = asyncio.create_task(self.platform.run(self.reception))
        self._stack.push_async_callback(self._halt, task)
        states = self.services.health.platforms
        await until(lambda: states.get(self.fake.name, "").startswith("connected") or (task.done() and task.result()))
        await self.reception.resume()
        return self

    async def stop(self):
        await self._stack.aclose()

    async def _halt(self, task):
        task.cancel()
        await asyncio.gather(task, self.reception.stop(), return_exceptions=True)
        self.writer.may_speak.set()
        await self.platform.close()

    async def accepted(self, act, *args, **kwargs):
        before = self.reception.accepted
        act(*args, **kwargs)
        await until(lambda: self.reception.accepted > before)

    async def after(self, act, *args, **kwargs):
        """All that the bot sends because of one event."""
        start = len(self.fake.sent)
        await self.accepted(act, *args, **kwargs)
        await self.reception.idle()
        return self.fake.sent[start:]

    async def send(self, user, text, chat=None, **kwargs):
        """A command, or a message for the bot."""
        if text.startswith("/"):
            return await self.after(self.fake.command, user, text, chat, **kwargs)
        return await self.after(self.fake.say, user, text, chat, **({"mention": bool(chat)} | kwargs))

    async def post(self, user, text, chat=None, **kwargs):
        """Returns the platform's message, for editing or deleting it."""
        said = []
        await self.after(lambda: said.append(self.fake.say(user, text, chat, **({"mention": bool(chat)} | kwargs))))
        return said[0]

    async def ask(self, *args, **kwargs):
        return "\n".join(sent.text for sent in await self.send(*args, **kwargs))

    async def press(self, user, sent, label):
        return await self.after(self.fake.press, user, sent, label)

    async def alerts(self):
        """What the owner is told at the watchdog's next check."""
        start = len(self.fake.sent)
        await self.watchdog.check()
        return [sent.text for sent in self.fake.sent[start:] if sent.chat == OWNER]

    def heard(self):
        """The history behind the latest draft, after the greeting."""
        return [turn.text for turn in dropwhile(lambda turn: turn.own, self.writer.contexts[-1].history)]

    def inbox(self):
        with self.db.snapshot() as store:
            return store.inbox.counts()


@pytest.fixture
async def unstarted(request, models, monkeypatch):
    monkeypatch.setattr(sessions, "BURST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(lanes, "FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(discord_client, "GUILD_WAIT_SECONDS", 0.05)
    async with FAKES[getattr(request, "param", "telegram")]() as fake:
        running = Running(fake, models, monkeypatch)
        yield running
        await running.stop()


@pytest.fixture
async def bot(unstarted):
    return await unstarted.start()


on_both = pytest.mark.parametrize("unstarted", list(FAKES), indirect=True)
on_discord = pytest.mark.parametrize("unstarted", ["discord"], indirect=True)
