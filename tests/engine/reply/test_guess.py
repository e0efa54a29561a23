"""Questions about what the user has, or has not, told the character."""

import pytest

from engine.api import Found, Memory, Turn
from engine.settings import EngineSettings

QUESTION, GUESS, HONEST = (
    "do u remember what my sisters called",
    "It was Margaret.",
    "It escapes me. What is it?",
)
TOLD = Turn("margaret rang again", author="Sam")


@pytest.mark.parametrize(
    "draft",
    [
        GUESS,
        f"Of course! {GUESS}",
        f"I have not forgotten. {GUESS}",
        f"*She smiles.* {GUESS}",
        "My sister is Margaret.",
    ],
)
async def test_an_answer_that_nobody_gave_is_written_anew_once(ask, writer, draft):
    reply = await ask(QUESTION, draft, HONEST)
    assert (reply.text, reply.changes) == (HONEST, ("guessed",))
    assert [scene.fault for scene in writer.contexts] == [None, "guessed"]


@pytest.mark.parametrize(
    "source",
    [
        {"history": (TOLD, Turn("Did she?", own=True), Turn(QUESTION, author="Sam"))},
        {"found": (Found(TOLD, "2 days ago", 0, 3.0),)},
        {"pins": (Memory("Margaret is my sister.", "sam", "Sam"),)},
        {"plays": "Tom, the brother of Margaret."},
    ],
)
async def test_an_answer_that_was_given_stands(ask, source):
    reply = await ask(QUESTION, f"Of course! {GUESS} Give her my regards.", HONEST, guard="off", **source)
    assert (reply.text, reply.changes) == (f"Of course! {GUESS} Give her my regards.", ())


@pytest.mark.parametrize(
    ("message", "draft", "profile"),
    [
        (QUESTION, "I don't remember, Sam.", "small"),
        ("give me a good name for a hamster", "Margaret would suit.", "small"),
        (QUESTION, "I am sorry, but I would have to ask.", "small"),
        (QUESTION, GUESS, "plain"),
    ],
)
async def test_what_is_no_small_models_guess_is_left_alone(ask, message, draft, profile):
    assert (await ask(message, draft, HONEST, settings=EngineSettings(profile=profile))).text == draft


async def test_the_second_answer_is_believed(ask, writer):
    assert ((await ask(QUESTION, GUESS)).text, len(writer.contexts)) == (GUESS, 2)
