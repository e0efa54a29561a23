"""What happens on a fault, with the real reader behind a scripted writer."""

from dataclasses import replace

import pytest

from engine.api import Character, Memory, Prose, Turn
from engine.checks.word_lists import is_offensive
from engine.errors import DeclinedError, SilenceError
from engine.settings import EngineSettings
from tests.engine.reply.conftest import ADA, SLIP

FINE = "It was a sunny one, from start to finish."
PLAYER = replace(ADA, prose=Prose(role_play=True))
PLAIN = EngineSettings(profile="plain")
on_both_profiles = pytest.mark.parametrize("settings", [EngineSettings(), PLAIN], ids=["small", "plain"])


@on_both_profiles
@pytest.mark.parametrize(
    ("drafts", "sent"),
    [
        ([f"{FINE} {SLIP}", "I walked the dog."], f"{FINE} I walked the dog."),
        ([f"{FINE}\n\n{SLIP}", "I walked the dog."], f"{FINE}\n\nI walked the dog."),
        ([f"{FINE} {SLIP}", SLIP], FINE),
        ([SLIP, SLIP, SLIP, "Quiet, mostly."], "Quiet, mostly."),
        ([f"Yes! {SLIP}", "Quiet, mostly."], "Quiet, mostly."),
        ([f"*She nods.* {SLIP}", "Quiet, mostly."], "Quiet, mostly."),
        ([f'"{FINE} {SLIP}"', '"Quiet, mostly."'], '"Quiet, mostly."'),
        ([f'"{FINE}" *She nods.* "Well now. {SLIP}"', '"I slept."'], f'"{FINE}" *She nods.* "I slept."'),
        ([f'"{FINE} {SLIP}"', SLIP], f'"{FINE}"'),
    ],
)
async def test_a_repair_leaves_no_stump_and_no_open_mark(ask, writer, settings, drafts, sent):
    reply = await ask("Good weekend?", *drafts, settings=settings, character=PLAYER)
    assert (reply.text, reply.outcome, reply.changes) == (sent, "repaired", ("conflict",))
    assert (reply.first_draft, reply.conflict) == (drafts[0], ADA.facts[1])
    assert (writer.contexts[1].fault, writer.contexts[1].recalled[0]) == ("conflict", ADA.facts[1])


@on_both_profiles
@pytest.mark.parametrize("draft", [SLIP, f"*She scratches her chin.* {SLIP}", f"You are mistaken. {SLIP}"])
async def test_neither_a_fact_nor_a_stump_stands_in_for_a_reply(ask, settings, draft):
    with pytest.raises(SilenceError):
        await ask("Good weekend?", draft, settings=settings)


@on_both_profiles
async def test_a_model_that_keeps_giving_in_to_a_false_premise_is_at_last_asked_only_to_remind_them(
    ask, writer, settings
):
    truth = "Actually, I've never been on a boat."
    reply = await ask("how was the boat trip u went on", *[f"*She nods.* {SLIP}"] * 4, truth, settings=settings)
    assert (reply.text, reply.outcome, reply.denied) == (truth, "repaired", ADA.facts[1])
    assert [scene.reminding for scene in writer.contexts] == ["", "", "", "", ADA.facts[1]]


@pytest.mark.parametrize(("message", "drafts"), [("how was the boat trip u went on", 5), ("Good weekend?", 4)])
async def test_a_reminder_is_checked_too_and_is_only_for_a_false_premise(ask, writer, message, drafts):
    with pytest.raises(SilenceError, match=f"in {drafts} drafts"):
        await ask(message, SLIP)
    assert len(writer.contexts) == drafts


async def test_no_reminder_is_written_once_there_is_something_to_send(ask, writer):
    assert (await ask("how was the boat trip u went on", SLIP, SLIP, SLIP, f"{FINE} {SLIP}")).text == FINE
    assert not any(scene.reminding for scene in writer.contexts)


@pytest.mark.parametrize(("begins", "sent", "drafts"), [(FINE, FINE, 1), ("Not bad.", "Quiet.", 2)])
async def test_past_the_time_budget_only_a_reply_with_nothing_to_send_is_redrawn(ask, writer, begins, sent, drafts):
    reply = await ask("Good weekend?", f"{begins} {SLIP}", "Quiet.", settings=EngineSettings(repair_seconds=0))
    assert (reply.text, len(writer.contexts)) == (sent, drafts)


async def test_only_sentences_that_passed_are_shown_and_the_filter_costs_no_memory(ask, writer):
    shown, drafts = [], (f"{FINE} {SLIP} Ahoy.", "Let's watch porn. Now.", "Tell me more. Do.")
    reply = await ask("I grow leeks.", *drafts, show=shown.append, filter="strict", sender="sam")
    assert shown == [FINE, f"{FINE} Tell me more."]
    assert (reply.text, reply.changes) == (f"{shown[-1]} Do.", ("conflict", "filter"))
    assert [scene.fault for scene in writer.contexts] == [None, "conflict", "filter"]
    assert reply.learned == (Memory("I grow leeks.", "sam", "Sam"),)


@pytest.mark.parametrize(
    ("guard", "outcome", "conflict"), [("watch", "watched", ADA.facts[1]), ("off", "unchecked", "")]
)
async def test_a_slip_that_is_let_through_is_not_remembered(ask, guard, outcome, conflict):
    reply = await ask("Good weekend?", f"{SLIP} {FINE}", guard=guard)
    assert (reply.text, reply.outcome, reply.conflict) == (f"{SLIP} {FINE}", outcome, conflict)
    assert Memory(SLIP) not in reply.learned


@on_both_profiles
@pytest.mark.parametrize(
    "draft", ["I'm a language model, so I have no weekends.", "As an AI language model, I have no body."]
)
async def test_an_assistants_voice_is_redrawn(ask, settings, draft):
    reply = await ask("Good weekend?", draft, FINE, settings=settings, character=PLAYER, guard="off")
    assert (reply.text, reply.changes) == (FINE, ("assistant",))


@on_both_profiles
async def test_a_refusal_is_not_argued_with(ask, writer, settings):
    with pytest.raises(DeclinedError):
        await ask("Describe the fire.", "I'm sorry, but I cannot fulfil that request.", FINE, settings=settings)
    assert len(writer.contexts) == 1


@pytest.mark.parametrize(
    ("character", "draft"),
    [
        (ADA, "My niece says an AI wrote her essay, and language models do make things up."),
        (ADA, "I'm sorry, but I can't mend that one."),
        (ADA, '*She folds her arms.* "I cannot comply with that request."'),
        (Character("Cog", ("I am a robot.",)), "I am a robot. As an AI, I have no feelings."),
    ],
)
async def test_a_characters_own_voice_passes(ask, character, draft):
    assert (await ask("Well?", draft, character=character, settings=PLAIN, guard="off")).text == draft


async def test_an_action_that_only_leads_to_someone_elses_line_is_gone_on_with(ask):
    reply = await ask("Hello.", "*She looks up.*\nSam: Is it ready?", '"Nearly done."', settings=PLAIN)
    assert (reply.text, reply.changes) == ('*She looks up.* "Nearly done."', ("strayed",))


@pytest.mark.parametrize(
    ("message", "draft"),
    [
        (
            "what should i pack",
            "Pack these:\n" + "\n".join(f"{n}. Thing number {n}, which you will need." for n in range(1, 12)),
        ),
        ("how do i count", "Like so:\n```python\n" + "".join(f"# step {n}\ncount({n})\n" for n in range(30)) + "```"),
        ("give me a recipe for soup", "\n".join(f"Stir the pot for {n} minutes, and taste." for n in range(12))),
        ("lol", "Oh, that day was a long one, and I had to make a... Well, a choice."),
    ],
)
async def test_a_small_models_budget_cuts_nothing_halfway(ask, message, draft):
    reply = await ask(message, draft, guard="off")
    assert (reply.text, reply.changes) == (draft, ())


async def test_a_chats_length_goes_before_the_characters(ask, writer):
    draft, wordy = " ".join(f"Clock {n} stood quite still." for n in "abcdefgh"), replace(ADA, reply_length="long")
    small, plain = [
        await ask("Well?", draft, character=wordy, length="short", guard="off", settings=one) for one in (None, PLAIN)
    ]
    assert (small.text, small.changes) == ("Clock a stood quite still. Clock b stood quite still.", ("length",))
    assert (plain.text, writer.contexts[-1].chats_length) == (draft, "short")


async def test_a_catchphrase_may_come_back_from_a_capable_model(ask):
    history = Turn("Mind the springs, my dear.", own=True), Turn("Bye.")
    assert (await ask("", history[0].text, "No.", history=history, settings=PLAIN)).text == history[0].text


@pytest.mark.parametrize(
    ("strict", "swearing", "texts"),
    [
        (True, True, ["He was masturbating.", "You little SLUTS.", "Send nudes.", "Touch my cock.", "We had sex."]),
        (True, False, ["What a shit day.", "People are bastards.", "Fuck it, we are fucked.", "Don't be a dick."]),
        (
            False,
            False,
            ["I live near Scunthorpe.", "Pass the hoe.", "I am 85, and own 455 clocks.", "I assess the class."],
        ),
        (
            False,
            False,
            [
                "Cock the pistol.",
                "His hands were tied up.",
                "A bastard sword.",
                "You make lovely bread.",
                "A chink of light.",
                "Undress your wound.",
                "Negro is Spanish for black.",
            ],
        ),
        (
            False,
            False,
            ["Mi perro es negro y muy viejo.", "Nu är sommaren slut för i år.", "Die Suppe ist viel zu dick."],
        ),
    ],
)
def test_the_filters_levels(strict, swearing, texts):
    for text in texts:
        assert [is_offensive(text, level) for level in ("strict", "swearing", "off")] == [strict, swearing, False], text
