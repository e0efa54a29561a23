"""/forget says "Done" only when it is."""

import asyncio
import shutil
import sqlite3
from contextlib import closing

import pytest

from bot.commands.own_data import NOT_YET
from bot.running import forgetting
from bot.running.jobs import Jobs
from storage.backup.folder import scratch_file, write_backup
from tests.bot.chat.test_model_servers import server, using  # noqa: F401
from tests.bot.commands.test_own_data import every_byte
from tests.bot.conftest import ALICE, BOB
from tests.fakes.model_server import error
from tests.fakes.server import until
from tests.storage.rows import every_row
from tests.storage.test_samples import each_sample

DONE = "Done. I have forgotten you."


@pytest.fixture
async def backup(bot, monkeypatch):
    """One that holds Alice's words."""
    monkeypatch.setattr(forgetting, "SCRUB_TRIES", 1)
    await bot.send(ALICE, "My password is xyzzyplugh.")
    return write_backup(bot.db.backend, bot.services.config.backups.new_path("nightly"))


def is_gone(home):
    return b"xyzzyplugh" not in every_byte(home).lower()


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


async def test_no_request_carries_their_words_afterwards_and_others_still_get_their_reply(server, unstarted):  # noqa: F811
    bot = await unstarted.start(**using(server.url))
    await bot.send(ALICE, "My boat is called Xyzzyplugh.", bot.group)
    server.refuse = lambda body: error(503, "Busy") if "Xyzzyplugh" in repr(body) else None
    asked = len(server.headers)
    bot.fake.say(ALICE, "I sail the Xyzzyplugh.")
    bot.fake.say(BOB, "Hello?", bot.group, mention=True)
    await until(lambda: len(server.headers) >= asked + 2)
    await bot.accepted(bot.fake.say, ALICE, "/forget confirm")
    await until(lambda: any(sent.text == DONE for sent in bot.fake.sent))
    server.refuse = lambda body: server.require("Xyzzyplugh" not in repr(body), "her words came again")
    await bot.reception.idle()
    assert sorted(sent.text for sent in bot.fake.sent[1:]) == [DONE, "Indeed it is."]


@each_sample
@pytest.mark.parametrize("kind", ["plain", "encrypted"])
async def test_it_reaches_a_backup_of_any_release_and_leaves_it_one(sample, kind, bot):
    file = shutil.copy2(sample / f"{kind}.db", bot.services.config.backups.new_path("before-upgrade"))
    before, made = every_row(file), file.stat().st_mtime
    assert bot.id(ALICE) in repr(before["messages"])
    assert await bot.ask(ALICE, "/forget confirm") == DONE
    assert (file.stat().st_mtime, "Tromsø".encode() in file.read_bytes()) == (made, False)
    after = every_row(file)
    assert after["messages"] == [row for row in before["messages"] if row["user_id"] != bot.id(ALICE)]
    assert (after["alembic_version"], after["persona_versions"]) == (
        before["alembic_version"],
        before["persona_versions"],
    )


async def test_a_backup_that_cannot_be_changed_is_owned_up_to_and_cleared_later(bot, backup, home):
    whole = backup.read_bytes()
    backup.write_bytes(b"ruin" + whole)
    assert await bot.ask(ALICE, "/forget confirm") == NOT_YET
    assert b"xyzzyplugh" not in (home / "staytrue.db").read_bytes().lower()
    assert str(backup) in (await bot.alerts())[0]
    backup.write_bytes(whole)
    await bot.start()
    scheduler = Jobs(bot.services).start()
    await until(lambda: b"xyzzyplugh" not in backup.read_bytes())
    scheduler.shutdown(wait=False)


async def test_a_backup_that_is_still_being_written_is_waited_for(bot, backup, home):
    with scratch_file(backup.parent) as partial:
        shutil.copy(backup, partial)
        assert await bot.ask(ALICE, "/forget confirm") == NOT_YET
        partial.rename(bot.services.config.backups.new_path("manual"))
    await forgetting.finish_forgetting(bot.services)
    assert is_gone(home)


async def test_a_reader_that_holds_the_log_is_owned_up_to_and_outlasted(bot, backup, home):
    with closing(sqlite3.connect(home / "staytrue.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM messages").fetchall()
        assert await bot.ask(ALICE, "/forget confirm") == NOT_YET
    assert not is_gone(home)
    await forgetting.finish_forgetting(bot.services)
    assert is_gone(home)
