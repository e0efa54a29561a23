from types import SimpleNamespace

import pytest

from engine.api import Turn
from engine.loading.hub import load_tokenizer
from engine.s1.repetition import Dry, Phrases, Repetition, Ruts
from engine.scene import Scene
from engine.settings import EngineSettings
from tests.conftest import SMALL_MODEL

COLON = 9


def penalties(earlier, reply):
    dry = Dry(earlier, 0.8, lambda token: token == COLON)
    for token in reply:
        dry.add(token)
    return dry.penalties()


@pytest.mark.parametrize(
    ("earlier", "reply", "expected"),
    [
        ([[0, 1, 2, 3, 4]], [7, 1], {}),
        ([[0, 1, 2, 3, 4]], [7, 1, 2], {3: 0.8}),
        ([[0, 1, 2, 3, 4]], [7, 1, 2, 3], {4: 0.8 * 1.75}),
        ([[0, 1, COLON, 3, 4]], [7, 1, COLON, 3], {}),
        ([], [1, 2, 3, 7, 1, 2], {3: 0.8}),
        ([[1, 2], [5, 6]], [], {1: 0.8, 5: 0.8}),
    ],
)
def test_dry_charges_for_extending_a_run_that_was_said_before(earlier, reply, expected):
    assert penalties(earlier, reply) == pytest.approx(expected)


def test_words_and_openings_that_several_replies_share_cost_more_with_each():
    ruts = Ruts([[1, 2, 7, 8, 8], [1, 2, 4, 7, COLON], [1, 3, 7, COLON]], 0.5, lambda token: 3 < token < COLON, 6)
    assert ruts.penalties() == {1: 1, 7: 1}
    ruts.add(1)
    assert ruts.penalties() == {2: 0.5, 7: 1}
    ruts.add(5)
    assert ruts.penalties() == {7: 1}


def test_a_phrase_costs_more_with_each_reply_that_had_it_up_to_a_limit():
    def after(uses, *before):
        return Phrases([[9, 1, 2, 3, 1, 2, 3]] * uses + [[1, 4, 5]], 0.5, before).penalties()

    assert [after(uses, 7, 1) for uses in (1, 2, 3, 9)] == [{}, {2: 1.5}, {2: 3}, {2: 6}]
    assert (after(2, 7), after(2, 1, 2)) == ({}, {3: 1.5})


@pytest.fixture(scope="module")
def loss():
    """What the next token of `going_on` costs after `so_far`, once the character has given those replies."""
    tokenizer = load_tokenizer(SMALL_MODEL)
    speaker = SimpleNamespace(
        encode=lambda text: [*tokenizer.encode(text), tokenizer.eos_token_id],
        decode=lambda tokens: tokenizer.decode(tokens, skip_special_tokens=True),
    )

    def of(replies, so_far, going_on, *, message="ok", begun="", facts=(), cast=(), **settings):
        history = (*(Turn(text, own=True) for text in replies), Turn(message))
        repetition = Repetition(
            speaker, Scene("Ada", facts, history, begun=begun, castmates=cast), EngineSettings(**settings)
        )
        for token in tokenizer.encode(so_far):
            repetition.add(token)
        return repetition.penalties().get(tokenizer.encode(going_on)[0], 0)

    return of


ECHOES = [f"{thing}, you say?" for thing in ("Beans", "March", "A train", "Pancakes")]


def test_a_pet_phrase_is_charged_where_it_begins_even_in_a_reply_that_is_taken_up_again(loss):
    assert loss(ECHOES, "Lava,", " you") == loss(ECHOES, "", " you", begun="Lava,") == 4.5
    assert loss(ECHOES, "Lava,", " you", profile="plain") == loss(ECHOES, "Lava,", " you", repetition_penalty=0) == 0
    assert loss([*ECHOES, *["Tick."] * 10], "Lava,", " you") == 0


def test_another_sentence_may_begin_but_not_in_the_same_words(loss):
    replies = [f"{opening}. I've got tea." for opening in ("Fine", "Well then", "Quite so")]
    assert (loss(replies, "Lava.", " I"), loss(replies, "Lava. I", "'ve")) == (0, 3.5)


@pytest.mark.parametrize(
    ("so_far", "going_on"),
    [
        ("I have my cat,", " Ad"),
        ("I have my cat, Ad", "mir"),
        ("I was born in 19", "6"),
        ("It costs about 3", "."),
        ("So I say no,", " no"),
        ("Well, I really can", "'t"),
    ],
)
@pytest.mark.parametrize("profile", ["small", "plain"])
def test_no_name_number_or_word_is_bent_for_having_been_said(loss, so_far, going_on, profile):
    assert loss([f"{so_far}{going_on}."] * 5, so_far, going_on, profile=profile) == 0


def test_a_phrase_may_keep_its_negation_and_what_the_message_is_about(loss):
    replies = [f"{opening} never drink tea." for opening in ("I", "We", "You", "They")]
    assert loss(replies, "Cats never", " drink") > 0
    assert loss(replies, "Cats never", " drink", message="a drink?") == 0
    assert loss(["Oh, I never swim."] * 3, "So I", " never") == 0 < loss(["Oh, I do swim."] * 3, "So I", " do")


@pytest.mark.parametrize(("so_far", "going_on"), [("I work for Dr.", " Watson"), ("I am sure that I am", " twenty")])
def test_the_words_of_a_fact_may_be_said_again(loss, so_far, going_on):
    replies, facts = [f"{so_far}{going_on}."] * 2, ("I am twenty.", "I work for Dr. Watson.")
    assert loss(replies, so_far, going_on, facts=facts, profile="plain") == 0
    assert loss(replies, so_far, going_on, profile="plain") > 1


@pytest.mark.parametrize("again", [" no", " No", " twenty"])
def test_a_loop_within_a_reply_is_spared_nothing(loss, again):
    assert loss([], "Oh," + again * 12, again, facts=("I am twenty.",)) > 10


def test_in_a_cast_reciting_a_fact_is_not_the_cheapest_reply(loss):
    facts = ("I grow tomatoes in the bay.",)
    assert loss(facts, "I grow", " tomatoes", facts=facts, cast=("Juno",)) > loss(
        facts, "I grow", " tomatoes", facts=facts
    )
    assert loss(ECHOES, "Lava,", " you", cast=("Juno",)) == 0
