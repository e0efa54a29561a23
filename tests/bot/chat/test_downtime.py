"""What the bot does about time that it, or a part of it, was away."""

import asyncio
import time
from datetime import UTC, datetime

import pytest
from cachetools import TTLCache

from bot.app import open_database
from bot.chat import sessions
from bot.ops.health import ENGINE
from bot.reports.days import start_of
from bot.running import watchdog
from bot.running.jobs import Jobs
from bot.services import Services
from tests.bot.conftest import ADMIN, ALICE, BOB, OWNER, on_both, on_discord
from tests.fakes.server import until
from tests.fakes.telegram import refusal


async def away(bot):
    await bot.stop()
    await until(lambda: not getattr(bot.fake, "shards", None))
    bot.fake.sent.clear()


async def back(bot, messages):
    await bot.start()
    await until(lambda: bot.reception.accepted >= messages)
    await bot.reception.idle()


@on_both
async def test_a_private_backlog_gets_one_reply(bot, monkeypatch):
    await bot.send(ALICE, "Hello.")
    await away(bot)
    monkeypatch.setattr(sessions, "LATE_SECONDS", 0)
    monkeypatch.setattr(sessions, "BURST_PAUSE_SECONDS", 1)
    for text in ("One.", "Two.", "Three."):
        bot.fake.say(ALICE, text)
    await back(bot, 3)
    assert [sent.text for sent in bot.fake.sent] == ["Odile heard Three."]
    assert bot.heard()[-3:] == ["One.", "Two.", "Three."]


@on_both
@pytest.mark.parametrize(("clock_ahead", "minutes_away", "replies"), [(0, 0, 1), (0, 11, 0), (60, 0, 1), (-60, 11, 0)])
async def test_a_group_is_caught_up_for_ten_minutes_of_the_platforms(unstarted, clock_ahead, minutes_away, replies):
    unstarted.fake.behind = 60 * (clock_ahead + minutes_away)
    bot = await unstarted.start()
    assert await bot.ask(ALICE, "Hello.", bot.group) == "Odile heard Hello."
    assert await bot.ask(ADMIN, "/mode", bot.group)
    await away(bot)
    bot.fake.say(ALICE, "Anyone?", bot.group, mention=True)
    bot.fake.behind = 60 * clock_ahead
    await back(bot, 1)
    assert [sent.text for sent in bot.fake.sent] == ["Odile heard Anyone?"] * replies


async def test_a_message_that_comes_live_is_new_whatever_its_date(bot):
    assert await bot.ask(ALICE, "Hello.", bot.group, date=int(time.time()) - 3600) == "Odile heard Hello."


async def test_what_was_accepted_is_answered_however_long_it_waits_and_a_full_queue_says_so(unstarted, monkeypatch):
    bot = await unstarted.start(engine__queue_turns=2)
    bot.writer.may_speak.clear()
    for user in (ALICE, BOB, ADMIN):
        await bot.accepted(bot.fake.say, user, f"From {user}.", bot.group, mention=True)
    monkeypatch.setattr("bot.messages.GROUP_EXPIRY_SECONDS", 0)
    bot.writer.may_speak.set()
    await bot.reception.idle()
    assert {sent.text for sent in bot.fake.sent} == {sessions.BUSY, "Odile heard From 3.", "Odile heard From 4."}


@on_discord
async def test_a_restart_does_not_bring_up_chatter_that_was_passed_over(bot):
    await bot.send(ALICE, "Hello.", bot.group)
    await bot.post(BOB, "Chatter.", bot.group, mention=False)
    for command in ("/follow on", "/mode always"):
        await bot.send(ADMIN, command, bot.group)
    await away(bot)
    await back(bot, 0)
    await bot.send(ALICE, "Again.", bot.group)
    assert bot.heard() == ["Hello.", "Odile heard Hello.", "Again."]


@on_discord
async def test_discord_reads_what_it_missed_in_private_without_opening_a_channel(bot):
    await bot.send(ALICE, "Hello.")
    for text in ("One.", "Two."):
        await away(bot)
        bot.fake.say(ALICE, text)
        await bot.start()
        assert (await until(lambda: bot.fake.sent))[0].text == f"Odile heard {text}"
        await bot.reception.idle()
    assert bot.fake.opened == []


async def test_an_old_group_command_expires_unless_it_is_about_the_sender_s_data(bot):
    yesterday = {"date": int(time.time()) - 80_000}
    await away(bot)
    for command in ("/reset", "/privacy"):
        bot.fake.say(ADMIN, command, bot.group, **yesterday)
    await back(bot, 2)
    assert len(bot.fake.sent) == 1
    assert bot.inbox() == {"expired": 1, "answered": 1}


@on_discord
async def test_catching_up_knows_an_admin(bot):
    await bot.send(ALICE, "Hello.", bot.group)
    await away(bot)
    bot.fake.say(ADMIN, "/reset", bot.group, mention=True)
    await back(bot, 1)
    assert "starts afresh" in (await until(lambda: bot.fake.sent))[0].text


@on_discord
async def test_a_hidden_answer_stays_private_when_its_interaction_is_gone(bot):
    bot.platform.client._interactions = TTLCache(1, ttl=0)
    assert [sent.chat for sent in await bot.send(ALICE, "/whoami", bot.group)] == [ALICE]


async def test_owners_hear_once_of_each_lasting_outage(bot, monkeypatch):
    health, dog = bot.services.health, watchdog.Watchdog(bot.services)

    async def alerts():
        bot.fake.sent.clear()
        await dog.check()
        return [(sent.chat, sent.text) for sent in bot.fake.sent]

    for _ in range(watchdog.LASTING_FAILURES):
        health.down(ENGINE, "No model.")
    assert await alerts() == []
    monkeypatch.setattr(watchdog, "LASTING_SECONDS", 0)
    bot.fake.failures.append(refusal(502, "Bad Gateway"))
    assert [await alerts() for _ in range(3)] == [[], [(OWNER, "The engine is down: No model.")], []]
    health.up(ENGINE)
    assert await alerts() == []
    health.down(ENGINE, "One slip.")
    assert await alerts() == []
    for _ in range(watchdog.LASTING_FAILURES):
        health.down(ENGINE, "Again.")
    assert await alerts() == [(OWNER, "The engine is down: Again.")]


async def test_two_bots_send_one_nightly_report(postgres_url, unstarted):
    bot = await unstarted.start(database__url=postgres_url)
    await bot.send(ALICE, "Hello.")
    await Jobs(bot.services).report_if_due()
    morning = start_of(datetime.now(UTC).date(), bot.services.settings.reports.zone) + 28 * 3600
    with open_database(bot.services.config) as db:
        both = bot.services, Services(bot.services.config, db, bot.services.engines, bot.services.platforms)
        jobs = [Jobs(services, lambda: morning) for services in both]
        for _ in range(2):
            await asyncio.gather(*(one._watched("reports", one.report_if_due) for one in jobs))
        for services in both:
            await services.courier.lanes.idle()
    assert [(sent.chat, len(sent.files)) for sent in bot.fake.sent[1:]] == [(OWNER, 1)]
