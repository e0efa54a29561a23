import json
import re
import time
from datetime import UTC, datetime

import pytest

from bot.commands import own_data
from bot.personas.library import bundled
from bot.reports.archive import Archive
from bot.reports.building import build_report
from bot.reports.page import render_page
from bot.running.jobs import Jobs
from bot.running.upkeep import Upkeep
from storage.backup.folder import write_backup
from tests.bot.conftest import ALICE, BOB, OWNER, on_both, on_discord
from tests.fakes.server import until
from tests.storage.rows import every_row

GREETING = bundled("odile").greeting


@pytest.fixture
async def bot(unstarted):
    unstarted.writer.say("I see.")
    return await unstarted.start(engines__chat__recall=True)


def every_byte(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


async def whole_report(bot):
    await Jobs(bot.services).score()
    return await bot.db.read(build_report, datetime.now(UTC).date(), bot.services.settings.reports.zone, None, True)


async def write_report(bot):
    return Archive(bot.services.config.reports_folder).write(await whole_report(bot))


async def days_pass(bot, days, *, really=True):
    """Otherwise only this machine's clock says so."""
    bot.fake.behind = -days * 86_400 * really
    await bot.send(OWNER, "/whoami")
    await Upkeep(bot.services, lambda: time.time() + days * 86_400).apply_retention()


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
    assert "xyzzyplugh" in render_page(await whole_report(bot))
    await write_report(bot)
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
    await write_report(bot)
    await Upkeep(bot.services).back_up_if_due()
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
    await days_pass(bot, 6)
    assert b"xyzzyplugh" in every_byte(home)
    await days_pass(bot, 8)
    assert b"xyzzyplugh" not in every_byte(home).lower()
    total = json.loads((await write_report(bot)).with_suffix(".json").read_text())["total"]
    assert (total["replies"], total["flagged"]) == (1, 1)
    assert "7 days" in await bot.ask(ALICE, "/privacy")


@on_both
async def test_a_leap_of_the_clock_deletes_nothing_and_the_owner_is_told(unstarted):
    bot = await unstarted.start(privacy__retention_days=7)
    await bot.send(ALICE, "Hello.")
    backup = write_backup(bot.db.backend, bot.services.config.backups.new_path("manual"))
    for _ in range(2):
        await days_pass(bot, 400, really=False)
    assert [len(every_row(where)["messages"]) for where in (bot.services.config.database_url, backup)] == [3, 3]
    assert ["clock" in alert for alert in await bot.alerts()] == [True]


async def test_a_backup_is_made_each_night_and_the_last_seven_are_kept(bot):
    backups = bot.services.config.backups
    own = write_backup(bot.db.backend, backups.new_path("manual"))
    for night in range(9):
        await bot.send(ALICE, f"Night {night}.")
        for _ in range(2):
            await Upkeep(bot.services, lambda night=night: time.time() + night * 86_400).back_up_if_due()
    assert [len(every_row(file)["replies"]) for file in backups.files("nightly")] == list(range(3, 10))
    assert own.exists()


@pytest.fixture
async def quoted(bot):
    """Alice's message, which was not for the bot, and which Bob has replied to."""
    said = await bot.post(ALICE, "I live at 9 Xyzzyplugh Road.", bot.group, mention=False)
    reference = {"type": 19, "message_reference": {"message_id": said.get("id"), "channel_id": said.get("channel_id")}}
    reply = {"reply_to_message": said} if bot.fake.name == "telegram" else reference | {"referenced_message": said}
    await bot.send(BOB, "Is that far?", bot.group, **reply)
    return said


async def is_quoted_on_retry(bot):
    bot.writer.contexts.clear()
    await bot.send(BOB, "/retry", bot.group)
    return "Xyzzyplugh" in repr(bot.writer.contexts[-1].history)


@on_both
async def test_words_that_someone_else_replied_to_are_their_writers_to_export_and_forget(bot, quoted, home):
    assert await is_quoted_on_retry(bot)
    for user in (ALICE, BOB):
        (sent,) = await bot.send(user, "/export")
        assert ("Xyzzyplugh" in sent.files["staytrue-export.json"]) == (user == ALICE)
    await bot.press(ALICE, (await bot.send(ALICE, "/forget"))[0], "Yes, forget me")
    assert (await is_quoted_on_retry(bot), b"Xyzzyplugh" in every_byte(home)) == (False, False)


@on_discord
@pytest.mark.parametrize("edited", [False, True])
async def test_they_follow_an_edit_or_a_deletion(bot, quoted, edited):
    await (bot.after(bot.fake.rewrite, quoted, "Never mind.") if edited else bot.after(bot.fake.delete, quoted))
    assert not await is_quoted_on_retry(bot)
    assert "Xyzzyplugh" not in repr(every_row(bot.services.config.database_url))
