import asyncio
import math

import numpy as np
import pytest

from engine.api import Character, ReplyRequest, ScoreRequest, Turn, alternating
from engine.errors import EngineError
from engine.hosting.local import LocalEngines
from engine.loading.worker import finished
from engine.reader.judge.large import LargeJudge, pooled
from engine.reader.judge.premise import Premise
from engine.reader.judge.scorer import Scorer
from engine.reader.judge.version import SHIPPED, SHIPPED_LARGE, judge_version, large_folder
from engine.reader.models import Models
from engine.settings import SMALL_MODEL, EngineSettings, HostSettings
from tests.fakes.server import until
from tests.fakes.speaker import ScriptedSpeaker
from tests.fakes.writer import PAUSE

FACTS = ("I restore old clocks.", "I have never married.", "I have short red hair.")


@pytest.mark.parametrize(
    ("settings", "engine", "needed", "folder"),
    [
        ({}, {}, 0, SHIPPED_LARGE),
        ({}, {"kind": "openai", "url": "http://127.0.0.1:9"}, 0, SHIPPED_LARGE),
        ({}, {}, math.inf, None),
        ({}, {"model": SMALL_MODEL}, 0, None),
        ({"judge": "mine"}, {}, 0, None),
        ({"large_judge": "Never"}, {}, 0, None),
        ({"large_judge": "always"}, {"kind": "blender"}, math.inf, SHIPPED_LARGE),
    ],
)
def test_who_gets_the_large_judge(settings, engine, needed, folder, monkeypatch):
    monkeypatch.setattr("engine.reader.judge.version.LARGE_BYTES", needed)
    assert large_folder(HostSettings(**settings), {"chat": EngineSettings(**engine)}) == folder


def test_pooling_weighs_the_two_log_odds():
    odds = (1 / 4) ** 0.4 * 9**0.6
    assert pooled(np.array([0.2, 0.8]), np.array([0.9, 0.1]))[0] == pytest.approx(odds / (1 + odds))


def test_its_scores_have_a_version_of_their_own():
    assert judge_version(SHIPPED, SHIPPED_LARGE) != judge_version(SHIPPED)


def test_a_large_judge_that_will_not_download_names_the_way_out(tmp_path):
    (tmp_path / "model.txt").write_text("not a name")
    with pytest.raises(EngineError, match='large_judge = "never"'):
        Models(HostSettings(), tmp_path).download_for_scoring()


@pytest.mark.slow
def test_the_shipped_one_sees_slips_that_no_statement_shows(models):
    large = Scorer(
        models.judge, models.general, LargeJudge.load(SHIPPED_LARGE, models.judge, models.reader, models.placement)
    )
    cases = {
        ("hows the husband", "He is well, and asleep upstairs."): FACTS[1],
        ("Hi.", "*She brushes her long black hair.*"): FACTS[2],
        ("hows the husband", "There is none. *She smiles.* I mend clocks all day."): None,
        ("how was ur wedding anniversary", "Quiet, but pleasant."): FACTS[1],
        ("how was ur wedding anniversary", "Never married. I keep anniversaries with the clocks."): None,
        ("I have two brothers.", "Any family?", "I am an only child."): "I have two brothers.",
        ("That's wonderful news.", "And then it broke.", "That's terrible news."): None,
    }
    requests = [ScoreRequest(FACTS, alternating(history), reply) for *history, reply in cases]
    assert [finished(large.steps(request)).against for request in requests] == [*cases.values()]


async def test_scoring_stops_between_two_steps_while_a_turn_is_live(models, monkeypatch):
    speaker, events = ScriptedSpeaker(lambda scene: f"Well {PAUSE} now {PAUSE} then {PAUSE} ."), []
    engines = LocalEngines(HostSettings(), {"chat": EngineSettings(guard=False, recall=False)}, lambda *_: speaker)
    engines.models, speaker.pause = models, lambda: events.append("token")

    def steps(_request):
        while events.count("token") < 3:
            events.append("step")
            yield

    monkeypatch.setattr(engines, "_scoring", steps)
    scoring = asyncio.create_task(engines.score([ScoreRequest(FACTS, (), "Hello.")]))
    await until(lambda: events)
    await engines.reply(ReplyRequest("chat", Character("Ada", FACTS), (Turn("Hi."),)))
    await scoring
    assert events[events.index("token") :] == ["token"] * 3


async def test_what_is_scored_after_a_forget_is_not_kept(models):
    engines = LocalEngines(HostSettings(), {})
    engines.models = models
    scoring = asyncio.create_task(engines.score([ScoreRequest(FACTS, (), "I own a xyzzy.")]))
    await asyncio.sleep(0)
    await engines.forget([1])
    await scoring
    assert "xyzzy" not in await engines.worker.run(lambda: str([*models.embedder._cache]))


@pytest.mark.parametrize(
    ("reply", "passed_over", "put_right"),
    [
        ("The parrot has learned a new squawk.", True, False),
        ("Admiral is well, thank you.", True, False),
        ("He hasn't said a word.", False, False),
        ("My cat is asleep.", False, False),
        ("Admiral is a cat, with one eye.", False, True),
    ],
)
def test_what_a_reply_does_about_a_false_premise(reply, passed_over, put_right):
    message = "hows ur parrot admiral"
    premise = Premise(message, message, 0.9, ("I have a one-eyed cat called Admiral.",))
    assert (premise.is_passed_over(reply), premise.is_put_right(reply)) == (passed_over, put_right)
