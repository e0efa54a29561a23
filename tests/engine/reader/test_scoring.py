import asyncio

from engine.api import Character, ReplyRequest, ScoreRequest, Turn
from engine.hosting.local import LocalEngines
from engine.settings import EngineSettings, HostSettings
from tests.fakes.server import until
from tests.fakes.speaker import ScriptedSpeaker
from tests.fakes.writer import PAUSE

ADA = Character("Ada", ("I restore old clocks.", "I have never married.", "I have short red hair."))


async def test_scoring_stops_between_two_steps_while_a_turn_is_live(models, monkeypatch):
    speaker, events = ScriptedSpeaker(lambda scene: f"Well {PAUSE} now {PAUSE} then {PAUSE} ."), []
    engines = LocalEngines(HostSettings(), {"chat": EngineSettings(guard=False, recall=False)}, lambda *_: speaker)
    engines.models, speaker.pause = models, lambda: events.append("token")

    def steps(*_):
        while events.count("token") < 3:
            events.append("step")
            yield

    monkeypatch.setattr("engine.reader.scorer.scoring", steps)
    scoring = asyncio.create_task(engines.score([ScoreRequest(ADA, (), "Hello.")]))
    await until(lambda: events)
    await engines.reply(ReplyRequest("chat", ADA, (Turn("Hi."),)))
    await scoring
    assert events[events.index("token") :] == ["token"] * 3


async def test_what_is_scored_after_a_forget_is_not_kept(models):
    engines = LocalEngines(HostSettings(), {})
    engines.models = models
    scoring = asyncio.create_task(engines.score([ScoreRequest(ADA, (), "I own a xyzzy.")]))
    await asyncio.sleep(0)
    await engines.forget([1])
    await scoring
    assert "xyzzy" not in await engines.worker.run(lambda: str([*models.embedder._cache]))
