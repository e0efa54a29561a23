"""What the report sees beside contradictions, and the way from there to a fix."""

import asyncio

import pytest

from bot.personas import library
from bot.reports.archive import Archive
from bot.reports.habits import is_repetitive
from bot.reports.page import render_page, summary
from bot.running.jobs import Jobs
from engine.api import alternating
from tests.bot.cli.test_cli import run, speaks
from tests.bot.conftest import ADMIN, ALICE, BOB, OWNER, on_both
from tests.bot.reports.test_reports import today

REFRAIN = "the springs will always sing to me"


@pytest.mark.parametrize(
    ("history", "reply", "habit"),
    [
        (["what do you do all night up there"], '"What do you do all night up there" I read.', "repeat"),
        (
            ["a", f"Oh, {REFRAIN} at dawn.", "b", f"Yes, for {REFRAIN}, dear.", "c"],
            f"No matter, {REFRAIN} here.",
            "repeat",
        ),
        (["a", f"Oh, {REFRAIN} at dawn.", "c"], f"No matter, as I told you, {REFRAIN}.", None),
        (["a", "Good night.", "c"], "Good night.", None),
    ],
)
def test_habits(history, reply, habit):
    assert is_repetitive(alternating(history), reply) == bool(habit)


async def test_a_chat_that_loops_and_loses_its_name_is_a_bad_day(bot, tmp_path):
    for number in range(8):
        bot.writer.say(f"Wave {number} says that {REFRAIN}, and {'so ' * number}on{number} it{number} goes{number}.")
        await bot.send(ALICE, "I am looking for my sister, Lyra.")
    for reply in ("As an AI language model, I have no name.", "I'm not Odile.", "Fine."):
        bot.writer.say(reply)
        await bot.send(ALICE, "Who are you, xyzzy?")
    await bot.send(ALICE, "/undo")
    await Jobs(bot.services).score()
    report = await today(bot)
    assert report.troubles == {"repeat": 6, "assistant": 1, "undone": 1}
    assert "A bad day. 11 replies, of which 9 had something wrong." in summary(report)
    assert "Odile had a turn undone once." in summary(report)
    assert report.leads[0].finding == "Odile repeated itself 6 times."
    assert "xyzzy" in render_page(report)
    page = Archive(tmp_path).write(report)
    assert ("xyzzy" in page.read_text(), "repeated itself 6 times" in page.read_text()) == (False, True)


async def test_a_version_that_its_reader_goes_back_to_was_not_turned_down(bot):
    bot.writer.say("One.", "Two.", "Three.")
    for text in ("Hello.", "/retry", "/retry", "/retry 1", "/reset"):
        await bot.send(ALICE, text)
    assert (await today(bot)).troubles == {"retried": 1, "reset": 1}


async def test_it_leads_with_the_broken_fact_the_clash_and_the_open_question(bot):
    more = ("I have a tattoo.", "I have no tattoos.")
    await bot.db.write(library.change, "odile", lambda odile: odile.changed(facts=[*odile.facts[:8], *more]))
    for user, question in enumerate(("When is your birthday?", "odile what is ur birthday?", "Hi. Your birthday?"), 10):
        bot.writer.say("Some time soon.", "I love coffee more than anything.")
        await bot.send(user, question, bot.group)
        await bot.send(user, "Do you like coffee?", bot.group)
    await Jobs(bot.services).score()
    report = await today(bot)
    leads = {
        lead.finding: lead.exchange and lead.exchange.message for lead in report.leads if "repeated" not in lead.finding
    }
    assert leads == {
        'Two things about Odile seem to conflict: "I have a tattoo." and "I have no tattoos."': None,
        'Odile went against "I drink my tea black, and I hate coffee." 3 times.': "Do you like coffee?",
        "3 people asked Odile this within a week, and the persona leaves it open.": "Hi. Your birthday?",
    }
    assert "Next step" in render_page(report)


async def slipped(bot, who):
    bot.writer.say("Good evening. I love coffee more than anything.")
    (reply,) = await bot.send(BOB, "Drink?", bot.group)
    await bot.db.write(lambda store: store.memories.add(1, 3, "I love coffee.", "", ""))
    await Jobs(bot.services).score()
    asked = next(sent for sent in await bot.send(who, "/review", bot.group) if sent.buttons)
    return reply, (await bot.press(who, asked, "It slipped"))[0]


@on_both
async def test_an_admin_drops_a_slips_memory_and_deletes_it_but_changes_no_fact(bot):
    reply, offer = await slipped(bot, ADMIN)
    assert list(offer.buttons) == ["Delete the reply", "Drop its memory", "Next"]
    offer.buttons["forged"] = offer.buttons["Drop its memory"].replace("drop", "fact")
    assert "Only the bot's owners" in (await bot.press(ADMIN, offer, "forged"))[0].text
    assert "Only a group's admins" in (await bot.press(BOB, offer, "Delete the reply"))[0].text
    await bot.press(ADMIN, offer, "Drop its memory")
    assert "Nothing is remembered" in await bot.ask(BOB, "/memory", bot.group)
    await bot.press(ADMIN, offer, "Delete the reply")
    assert bot.fake.withdrawn == [reply]
    await bot.send(BOB, "Well?", bot.group)
    assert bot.heard() == ["Drink?", "Well?"]


async def test_mending_one_version_of_a_reply_spares_the_one_that_took_its_place(bot):
    reply, offer = await slipped(bot, ADMIN)
    bot.writer.say("Tea, of course.")
    await bot.send(BOB, "/retry", bot.group)
    await bot.db.write(lambda store: store.memories.add(1, 4, "I like tea.", "", ""))
    for label in ("Delete the reply", "Drop its memory"):
        (answer,) = await bot.press(ADMIN, offer, label)
    assert (bot.fake.withdrawn, reply.text, list(answer.buttons)) == ([], "Tea, of course.", ["Next"])
    assert "I like tea." in await bot.ask(BOB, "/memory", bot.group)


async def test_an_owner_makes_a_slip_a_fact_and_it_can_be_replayed_until_it_is_forgotten(bot, models, monkeypatch):
    monkeypatch.setattr("bot.cli.options.configure_logging", lambda secrets: None)
    monkeypatch.setattr("engine.reader.models.Models", lambda *settings: models)
    monkeypatch.setattr("engine.research.audit.TRIED_FACTS", 0)
    speaks(monkeypatch, lambda scene: "I love coffee more than anything.")
    _, offer = await slipped(bot, OWNER)
    assert "0 of 1 confirmed slips now pass" in await asyncio.to_thread(run, "persona check odile")
    assert "character: I love coffee more than anything.\nIt would replace: I drink my tea black" in offer.text
    await bot.press(OWNER, offer, "Make it a fact")
    odile = await bot.db.read(library.find, "odile")
    assert [fact for fact in library.persona_of(odile).facts if "coffee" in fact] == [
        "I love coffee more than anything."
    ]
    assert "1 of 1 confirmed slips now pass" in await asyncio.to_thread(run, "persona check odile")
    await bot.send(BOB, "/forget confirm")
    assert "slip" not in await asyncio.to_thread(run, "persona check odile")
