"""/forget says "Done" only when it is."""

import asyncio
import errno
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bot.commands.own_data import NOT_YET
from bot.ops import forgetting
from bot.reports.jobs import Jobs
from tests.bot.commands.test_own_data import every_byte, write_report
from tests.bot.conftest import ALICE, BOB
from tests.fakes.server import until

DONE = "Done. I have forgotten you."


@pytest.fixture
async def page(bot, monkeypatch):
    """A report that quotes Alice."""
    monkeypatch.setattr(forgetting, "SCRUB_TRIES", 1)
    bot.writer.say("Xyzzyplugh! I can swim very well.")
    await bot.send(ALICE, "My password is xyzzyplugh. Can you swim?")
    page = await write_report(bot)
    assert "xyzzyplugh" in page.read_text()
    return page


def is_gone(home):
    return b"xyzzyplugh" not in every_byte(home).lower()


def refuse(monkeypatch, method, number):
    def refused(path, *_, **__):
        raise OSError(number, "Refused", str(path))

    monkeypatch.setattr(Path, method, refused)


@pytest.mark.parametrize("earlier_release", [False, True])
async def test_it_reaches_the_notes_on_other_people_s_turns_in_a_report(unstarted, home, earlier_release):
    bot = await unstarted.start(engines__chat__guard=True)
    bot.writer.say("I see.")
    await bot.send(ALICE, "My boat is called Xyzzyplugh.", bot.group)
    bot.writer.say("I love coffee more than anything, Xyzzyplugh.", "Tea, please.")
    await bot.send(BOB, "Drink?", bot.group)
    await bot.start(engines__chat__guard=False)
    for user, reply in ((ALICE, "I have a dog called Xyzzyplugh."), (BOB, "I have never had a dog.")):
        bot.writer.say(reply)
        await bot.send(user, "Do you have a dog?", bot.group)
    data = (await write_report(bot)).with_suffix(".json")
    report = json.loads(data.read_text())
    worst, caught = (next(one for one in report[part] if one["user"] == bot.id(BOB)) for part in ("worst", "caught"))
    assert "Xyzzyplugh" in worst["against"]
    assert "Xyzzyplugh" in caught["first_draft"]
    if earlier_release:
        del worst["chat"], worst["against_fact"], caught["chat"]
        data.write_text(json.dumps(report))
    assert await bot.ask(ALICE, "/forget confirm") == DONE
    assert is_gone(home)
    assert "I have never had a dog." in data.with_suffix(".html").read_text()


async def test_it_reaches_the_first_draft_of_a_turn_in_flight(unstarted, home):
    bot = await unstarted.start(engines__chat__guard=True)
    bot.writer.say("I see.", "I love coffee more than anything, Xyzzyplugh.", "Tea, please.")
    await bot.send(ALICE, "My boat is called Xyzzyplugh.", bot.group)
    bot.writer.may_speak.clear()
    bot.fake.say(BOB, "Drink?", bot.group, mention=True)
    await until(lambda: len(bot.writer.contexts) == 2)
    forgotten = asyncio.create_task(forgetting.forget_user(bot.services, bot.id(ALICE)))
    await until(lambda: is_gone(home))  # its last step waits for the engine's thread, which the speaker holds
    bot.writer.may_speak.set()
    await forgotten
    await bot.reception.idle()
    assert (bot.fake.sent[-1].text, is_gone(home)) == ("Tea, please.", True)


@pytest.mark.parametrize("mishap", ["missing", "unreadable", "partial"])
async def test_a_page_without_good_json_goes(bot, page, home, mishap):
    data = page.with_suffix(".json")
    if mishap == "unreadable":
        data.write_text(data.read_text()[:-9])
    else:
        data.rename(data.with_name(f".{data.name}.partial")) if mishap == "partial" else data.unlink()
    assert await bot.ask(ALICE, "/forget confirm") == DONE
    assert is_gone(home)


async def test_on_a_full_disk_a_report_is_deleted_instead(bot, page, home, monkeypatch):
    refuse(monkeypatch, "write_text", errno.ENOSPC)
    assert await bot.ask(ALICE, "/forget confirm") == DONE
    assert is_gone(home)


async def test_reports_that_cannot_be_changed_are_owned_up_to_and_cleared_later(bot, page, home, monkeypatch):
    with monkeypatch.context() as read_only:
        for method in ("write_text", "unlink"):
            refuse(read_only, method, errno.EROFS)
        assert await bot.ask(ALICE, "/forget confirm") == NOT_YET
    assert b"xyzzyplugh" not in (home / "staytrue.db").read_bytes().lower()
    assert str(page) in (await bot.alerts())[0]
    await bot.start()
    scheduler = Jobs(bot.services).start()
    await until(lambda: "xyzzyplugh" not in page.with_suffix(".json").read_text())
    scheduler.shutdown(wait=False)


async def test_a_reader_that_holds_the_log_is_owned_up_to_and_outlasted(bot, page, home):
    with closing(sqlite3.connect(home / "staytrue.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM messages").fetchall()
        assert await bot.ask(ALICE, "/forget confirm") == NOT_YET
    assert not is_gone(home)
    await forgetting.finish_forgetting(bot.services)
    assert is_gone(home)
