import pytest

from bot.personas.library import BUNDLED, bundled
from engine.api import Prose, Turn
from engine.loading.hub import load_tokenizer
from engine.prompt.chat_prompt import ChatPrompt
from engine.prompt.examples import VOICE_TITLE, voice_in
from engine.prompt.layouts import FullLayout, SmallLayout
from engine.scene import Scene
from engine.text import words
from tests.conftest import SMALL_MODEL

STORY = (
    "{other}: my dog Biscuit ate a clock,\nand I missed my exams\nAda: Poor Biscuit! Which exam? Bring the clock in."
)


def prompt(examples, layout):
    scene = Scene("Ada", ("I restore clocks.",), (Turn("hi"),), prose=Prose(examples=examples))
    tokenizer = load_tokenizer(SMALL_MODEL)
    return tokenizer.decode(ChatPrompt(tokenizer, 900, layout).render(scene))


@pytest.mark.parametrize(
    "other", ["User", "You", "USER ", "  human", "the user", "**the user**", "> the user", "Anon", "Old Man", ""]
)
def test_a_small_model_is_shown_nothing_that_the_other_person_brought_up_in_an_example(other):
    text = prompt(STORY.format(other=other), SmallLayout)
    assert f"{VOICE_TITLE}\n- Bring the clock in.<|im_end|>" in text
    assert not {"dog", "biscuit", "exam", "exams"} & set(words(text))


def test_examples_that_are_cut_to_fit_give_the_character_nobody_elses_words():
    text = prompt("Ada: " + "Come in. " * 500 + "\nUser: " + "I missed my exam. " * 500, SmallLayout)
    assert ("Come in." in text, "exam" in text) == (True, False)


def test_a_capable_model_gets_the_examples_whole_as_someone_elses():
    assert STORY.format(other="Someone else") in prompt(STORY.format(other="User"), FullLayout)


@pytest.mark.parametrize(
    ("examples", "lines"),
    [
        ("Tick. Tock.", ["Tick. Tock."]),
        ("User: hi\nAddie: Well met.\n\nUser: bye\nAddie: Mind the step.", ["Well met.", "Mind the step."]),
        ("User：my exam\nLady Ada: Sit.\n:) Come at\n10:30.", ["Sit. :) Come at 10:30."]),
        ("User: my exam\nAda: *She asks about the exam. She sighs.* Sit.", ["*She sighs.* Sit."]),
        ("User: i did not go\nAda: I do not mind.", ["I do not mind."]),
        ("**the user:** my exam\n**Ada:** Which exam? Sit.", ["Sit."]),
        ("User: my exam\nAda: Which exam?", []),
    ],
)
def test_the_characters_own_sentences_are_kept_with_their_marks(examples, lines):
    assert voice_in(examples, "Ada", ()).splitlines() == [f"- {line}" for line in lines]


@pytest.mark.parametrize("file", sorted(BUNDLED.glob("*.toml")), ids=lambda file: file.stem)
def test_nobody_tells_of_their_life_in_a_bundled_example(file):
    theirs = [line for line in bundled(file.stem).examples.splitlines() if line.startswith("{{user}}")]
    assert theirs
    assert not {"i", "my", "me"} & set(words(" ".join(theirs)))
