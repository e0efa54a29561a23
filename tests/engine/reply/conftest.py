from dataclasses import replace

import pytest

from engine.api import Character, ReplyRequest, Turn
from engine.hosting.local import LocalEngines
from engine.settings import EngineSettings, HostSettings
from tests.fakes.speaker import ScriptedSpeaker
from tests.fakes.writer import ScriptedEngines, ScriptedWriter

ADA = Character("Ada", ("I restore old clocks.", "I have never been on a boat.", "I have a greyhound called Tick."))
SLIP = "I was out rowing my boat on the lake."


@pytest.fixture
def writer():
    return ScriptedWriter()


@pytest.fixture
def speaker():
    """For the tests of what the S1 writer does."""
    return ScriptedSpeaker()


@pytest.fixture
def ask(writer, models):
    async def ask(message, *drafts, settings=None, show=None, speaker=None, **fields):
        (speaker or writer).say(*drafts or ["Indeed."])
        setup = HostSettings(), {"chat": settings or EngineSettings()}
        engine = LocalEngines(*setup, load=lambda *_: speaker) if speaker else ScriptedEngines(*setup, writer)
        engine.models = models
        return await engine.reply(replace(ReplyRequest("chat", ADA, (Turn(message, author="Sam"),)), **fields), show)

    return ask
