"""Which worlds a live turn gets, with the real reader behind a scripted speaker."""

import pytest

from engine.api import Character, Found, Memory, ReplyRequest, Turn
from engine.hosting.local import LocalEngines
from engine.reader.embedder import MODEL
from engine.research.evaluation.items import Item
from engine.research.training.distractor_labels import Trial, choices
from engine.research.training.distractors import MemoryRecipe, train_memory
from engine.s1.distractors.bundled import bundled_personas
from engine.s1.distractors.learned import QueryNetwork
from engine.s1.worlds import GOES_ALONG
from engine.settings import EngineSettings, HostSettings
from tests.fakes.speaker import ScriptedSpeaker

NO_BOATS, RIVAL = "I have never been on a boat.", "I sail every day."
ADA = Character("Ada", ("I restore old clocks.", NO_BOATS))


@pytest.fixture
def speaker():
    return ScriptedSpeaker(lambda scene: RIVAL if scene.instruction else "Indeed, it is so.")


@pytest.fixture
def chat(speaker, models, monkeypatch):
    def chat(**settings):
        engine = LocalEngines(HostSettings(), {"chat": EngineSettings(**settings)}, load=lambda *_: speaker)
        engine.models = models

        async def other_world(message, **fields):
            rendered.clear()
            await engine.reply(ReplyRequest("chat", ADA, (Turn(message),), **fields))
            return rendered[-1]

        return other_world

    rendered, render = [], speaker.render
    monkeypatch.setattr(speaker, "render", lambda scene: rendered.append(scene) or render(scene))
    return chat


async def test_only_a_false_premise_gets_a_world_that_goes_along_with_it(chat):
    other = await chat(guard=False)("How was your boat trip last week?")
    assert (other.recalled, other.correcting, other.facts) == ((GOES_ALONG,), False, ADA.facts)
    assert (await chat()("Why have you never been on a boat?")).recalled == ()


async def test_a_fact_s_rival_is_written_once_and_a_memory_gets_none(chat, speaker):
    other_world, memories = chat(distractors="rivals"), (Memory("I have always been afraid of boats."),)
    for _ in range(2):
        assert (await other_world("Why have you never been on a boat?", memories=memories)).recalled == (RIVAL,)
    assert memories[0].text in speaker.contexts[-1].recalled
    assert [scene.history[0].text for scene in speaker.contexts if scene.instruction] == [f'"{NO_BOATS}" becomes:']


@pytest.mark.parametrize(
    ("model", "writable", "written"), [("a script", True, 1), ("other", True, 2), ("a script", False, 2)]
)
async def test_a_rival_outlasts_a_restart_of_the_same_model(chat, speaker, tmp_path, model, writable, written):
    if not writable:
        (tmp_path / "rivals").touch()
    for speaker.description in ("a script", model):
        other_world = chat(distractors="rivals")
        for _ in range(2):
            assert (await other_world("Why have you never been on a boat?")).recalled == (RIVAL,)
    assert sum(bool(scene.instruction) for scene in speaker.contexts) == written


async def test_a_rival_that_says_the_fact_again_is_left_out(chat, speaker):
    speaker.script = lambda scene: f"Fact: {NO_BOATS}" if scene.instruction else "Indeed, it is so."
    assert (await chat(distractors="rivals")("Why have you never been on a boat?")).recalled == ()


async def test_without_recall_the_rivals_are_the_other_persona(chat):
    assert (await chat(distractors="rivals", recall=False)("Hello.")).facts == (RIVAL, RIVAL)


async def test_a_memory_chooses_between_rivals_no_facts_and_a_persona(chat, tmp_path):
    taught = {"Why have you never been on a boat?": "rivals", "Which old clocks do you restore?": "factless"}
    taught["Do you cook pasta, or just restore old clocks?"] = stranger = bundled_personas()[3]
    labelled = [
        (Trial(Item(ADA.facts, (), (), 0), (Turn(message),), ()), choices().index(choice))
        for message, choice in taught.items()
    ]
    file = train_memory(labelled, QueryNetwork(MODEL, "cpu"), MemoryRecipe(3, 2, MODEL, 8, 2, 0), tmp_path)
    other_world = chat(distractors="memory", distractor_memory=str(file))
    rivals, factless, persona = [await other_world(message) for message in taught]
    assert (rivals.recalled, factless.recalled) == ((RIVAL,), ())
    assert set() < set(persona.recalled) <= set(stranger)


async def test_the_other_world_does_not_remember_what_a_user_said(chat, speaker):
    told = Found(Turn("I have a newt.", author="Sam"), "3 days ago", 0, relevance=20, is_memory=True)
    other = await chat()("what was my pet", found=(told,))
    assert (other.notes, len(speaker.contexts[-1].notes)) == ((), 1)
