import json
import re
import time
from datetime import UTC, datetime

import pytest

from bot.commands import own_data
from bot.personas.library import bundled
from bot.reports.archive import Archive
from bot.reports.building import build_report
from bot.reports.jobs import Jobs
from storage.backup.folder import write_backup
from tests.bot.conftest import ALICE, BOB, OWNER, on_both
from tests.fakes.server import until
from tests.storage.rows import every_row

GREETING = bundled("odile").greeting


@pytest.fixture
async def bot(unstarted):
    unstarted.writer.say("I see.")
    return await unstarted.start(engines__chat__recall=True)


def every_byte(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


async def write_report(bot):
    await Jobs(bot.services).score()
    zone = bot.services.settings.reports.zone
    report = await bot.db.read(build_report, datetime.now(UTC).date(), zone, None, True)
    return Archive(bot.services.config.reports_folder).write(report)


async def test_a_memory_survives_a_restart_and_stays_in_its_conversation(bot):
    await bot.send(ALICE, "My parrot is called Quillon.")
    await bot.start(engines__chat__recall=True)

    async def recalled(user, chat=None):
        await bot.send(user, "What is my parrot called?", chat)
        return "Quillon" in repr(bot.writer.contexts[-1].notes)

    assert [await recalled(ALICE), await recalled(BOB), await recalled(ALICE, bot.group)] == [True, False, False]
    await bot.send(ALICE, "/persona juno")
    assert not await recalled(ALICE)


async def test_a_correction_replaces_a_memory_and_undo_brings_it_back(bot):
    await bot.send(ALICE, "I live in Paris.")
    await bot.send(ALICE, "Actually, I live in Tokyo.")
    assert re.findall("Paris|Tokyo", await bot.ask(ALICE, "/memory")) == ["Tokyo"]
    await bot.send(ALICE, "/undo")
    assert re.findall("Paris|Tokyo", await bot.ask(ALICE, "/memory")) == ["Paris"]
    await bot.send(ALICE, "Well?")
    assert bot.heard() == ["I live in Paris.", "I see.", "Well?"]


@on_both
async def test_memories_are_shown_in_private_and_only_their_author_deletes_them(bot):
    await bot.send(ALICE, "I collect thimbles.", bot.group)
    (listing,) = [sent for sent in await bot.send(ALICE, "/memory", bot.group) if "thimbles" in sent.text]
    assert listing.hidden or listing.chat == ALICE
    assert "thimbles" not in await bot.ask(BOB, "/memory", bot.group)
    number = listing.text.partition(".")[0]
    assert "no such memory" in await bot.ask(BOB, f"/memory {number}")
    await bot.send(ALICE, f"/memory {number}")
    assert "thimbles" not in await bot.ask(ALICE, "/memory", bot.group)


async def test_why_shows_what_was_recalled(bot):
    bot.writer.sure = 0.75
    await bot.send(ALICE, "What is your cat called?")
    why = await bot.ask(ALICE, "/why")
    assert "Admiral" in why
    assert "75% sure" in why


@on_both
async def test_export_holds_the_users_data_and_nobody_elses(bot):
    await bot.send(ALICE, "I collect thimbles.", bot.group)
    await bot.send(BOB, "I collect spoons.", bot.group)
    (sent,) = [sent for sent in await bot.send(ALICE, "/export", bot.group) if sent.files]
    exported = json.loads(sent.files["staytrue-export.json"])
    assert sent.hidden or sent.chat == ALICE
    assert [message["text"] for message in exported["messages"]] == [GREETING, "I collect thimbles.", "I see."]
    assert [memory["text"] for memory in exported["memories"]] == ["I collect thimbles."]


async def test_a_large_export_comes_in_parts(bot, monkeypatch):
    monkeypatch.setattr(own_data, "MAX_EXPORT_BYTES", 700)
    await bot.send(ALICE, "Hello.")
    (first,) = await bot.send(ALICE, "/export")
    (second,) = await bot.press(ALICE, first, "Next part")
    parts = [json.loads(sent.files["staytrue-export.json"])["messages"] for sent in (first, second)]
    assert [message["text"] for part in parts for message in part] == [GREETING, "Hello.", "I see."]


async def test_forget_leaves_no_byte_of_the_user(bot, home):
    bot.writer.say("Xyzzyplugh! I can swim very well.", "Xyzzyplugh, you say.", "Right.")
    await bot.send(ALICE, "My password is xyzzyplugh. Can you swim?")
    await bot.send(ALICE, "My boat is called Xyzzyplugh.", bot.group)
    await bot.send(BOB, "What is the boat of User3 called?", bot.group)
    assert "xyzzyplugh" in (await write_report(bot)).read_text()
    (question,) = await bot.send(ALICE, "/forget")
    assert b"xyzzyplugh" in every_byte(home)
    await bot.press(ALICE, question, "Yes, forget me")
    assert b"xyzzyplugh" not in every_byte(home).lower()
    await bot.send(BOB, "Anyone?", bot.group)
    assert bot.heard() == ["What is the boat of User3 called?", "Right.", "Anyone?"]


async def test_forget_leaves_no_row_of_the_user_in_postgres(postgres_url, unstarted, home):
    bot = await unstarted.start(engines__chat__recall=True, database__url=postgres_url)
    bot.writer.say("Xyzzyplugh! I can swim very well.")
    await bot.send(ALICE, "My password is xyzzyplugh. Can you swim?")
    assert "xyzzyplugh" in (await write_report(bot)).read_text()
    assert "xyzzyplugh" in (await bot.send(ALICE, "/export"))[0].files["staytrue-export.json"]
    await bot.send(ALICE, "/forget confirm")
    assert "xyzzyplugh" not in repr((every_row(postgres_url), every_byte(home))).lower()


async def test_forget_drops_only_the_caches_of_the_users_own_conversations(bot):
    await bot.send(BOB, "Hello")
    await bot.send(ALICE, "Hello")
    for user in (OWNER, ALICE):
        await bot.send(user, "/forget confirm")
    assert bot.writer.forgotten == [[], [bot.writer.contexts[-1].conversation]]


async def test_a_reply_in_flight_does_not_outlive_forget(bot, home):
    bot.writer.say("Xyzzyplugh indeed.")
    bot.writer.may_speak.clear()
    await bot.accepted(bot.fake.say, ALICE, "I am called xyzzyplugh.")
    await until(lambda: bot.writer.contexts)
    await bot.accepted(bot.fake.say, ALICE, "/forget confirm")
    await until(lambda: not bot.inbox())
    bot.writer.may_speak.set()
    await bot.reception.idle()
    assert b"xyzzyplugh" not in every_byte(home).lower()


async def test_retention_takes_the_text_and_keeps_the_figures(unstarted, home):
    bot = await unstarted.start(engines__chat__recall=True, privacy__retention_days=7)
    bot.writer.say("Xyzzyplugh! I can swim very well.")
    await bot.send(ALICE, "My password is xyzzyplugh. Can you swim?")
    await write_report(bot)
    write_backup(bot.db.backend, bot.services.config.backups.new_path("manual"))
    (home / "backups" / ".partial-killed").mkdir()
    (home / "backups" / ".partial-killed" / "staytrue.db").write_text("xyzzyplugh")
    await Jobs(bot.services, lambda: time.time() + 6 * 86_400).apply_retention()
    assert b"xyzzyplugh" in every_byte(home)
    await Jobs(bot.services, lambda: time.time() + 8 * 86_400).apply_retention()
    assert b"xyzzyplugh" not in every_byte(home).lower()
    total = json.loads((await write_report(bot)).with_suffix(".json").read_text())["total"]
    assert (total["replies"], total["flagged"]) == (1, 1)
    assert "7 days" in await bot.ask(ALICE, "/privacy")
