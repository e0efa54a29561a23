"""From a model server to the chat: what arrives, and what a chat's admins can set."""

import json
import os

import pytest

from bot.chat import sessions
from bot.chat.explaining import CHANGES
from bot.platforms.splitting import split_message
from bot.platforms.telegram.entities import with_entities
from bot.running.jobs import Jobs
from tests.bot.chat.test_model_servers import using
from tests.bot.conftest import ADMIN, ALICE, BOB, OWNER, on_both, on_discord
from tests.bot.reports.test_reports import today
from tests.fakes.model_server import FakeModelServer

SLIP = "I love coffee more than anything."


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    async with FakeModelServer("vllm", window=131_072) as server:
        yield server


@on_both
async def test_a_capable_models_replies_arrive_unchanged_but_for_markup(unstarted, server):
    bot = await unstarted.start(**using(server.url, guard=True, recall=True))
    for command in ("/guard off", "/filter swearing"):
        await bot.send(ALICE, command)
    for reply in (
        "*She counts on her fingers.*\n\n"
        + "\n".join(f"{n}. **Chore {n}**: polish the brass, again" for n in range(1, 20)),
        '*The boatman shouts up.*\n\nBoatman: "Shit weather, missus!"\n\n"It always is."',
        "no idea lol :shrug:",
        "no idea lol :shrug:",
        "| Tide | Time |\n|---|---|\n| High | 6.10 |\n\nhttps://example.org/tides?at=rock_2",
        "「霧が深いね。」",
    ):
        server.replies = [reply]
        assert await bot.ask(ALICE, "Well?") == (reply.replace("*", "") if bot.fake.name == "telegram" else reply)


@on_both
async def test_code_arrives_as_code(unstarted, server):
    server.replies = ["Use `a*b*c`:\n```python\n@cache\ndef f(a_b): return a[0](1) * 2\n```"]
    (sent,) = await (await unstarted.start(**using(server.url))).send(ALICE, "A function, please.")
    if unstarted.fake.name == "discord":
        assert sent.text == server.replies[0]
    else:
        assert sent.text == "Use a*b*c:\n@cache\ndef f(a_b): return a[0](1) * 2"
        kinds = [(one["type"], one["offset"], one.get("language")) for one in json.loads(sent.raw["entities"])]
        assert kinds == [("code", 4, None), ("pre", 11, "python")]


def test_a_long_block_of_code_stays_one_in_every_part():
    lines = [f"    step({number})" for number in range(400)]
    parts = split_message("Here:\n```py\n" + "\n".join(lines) + "\n```\nDone.", 2000, has_markup=True)
    assert [(part.count("```"), len(part) <= 2000) for part in parts] == [(2, True)] * 3
    assert [line for part in parts for line in with_entities(part)[0].split("\n")] == ["Here:", *lines, "Done."]


def test_a_long_action_stays_one_in_every_part():
    parts = split_message("*" + "He walks on. " * 200 + "He stops.*", 2000, has_markup=True)
    assert [[one.type for one in with_entities(part)[1]] for part in parts] == [["italic"]] * 2


@pytest.mark.parametrize("text", ["2*x + 3*y", "¯\\_(ツ)_/¯", "a\\\nb", "snake_case_name"])
def test_telegram_takes_nothing_for_markup_that_is_none(text):
    assert with_entities(text) == (text, [])


async def test_a_refusal_is_told_out_of_character_and_stays_out_of_the_history(unstarted, server):
    bot = await unstarted.start(**using(server.url, recall=True, fallback="chat"))
    server.replies = [
        [{"choices": [{"delta": {}, "finish_reason": "content_filter"}]}],
        "I can't assist with that request.",
        "Fog.",
    ]
    assert [await bot.ask(ALICE, text) for text in ("One.", "Two.", "Three.")] == [*[sessions.DECLINED] * 2, "Fog."]
    assert [one["role"] for one in server.asked[-1]["messages"]].count("assistant") == 1  # the greeting
    assert "declined" in await bot.ask(OWNER, "/status")
    assert not bot.services.health.outages


async def test_swearing_is_the_admins_choice_and_allowed_in_role_play(bot):
    async def may_swear():
        bot.writer.say("Well, shit.", "Well, bother.")
        return await bot.ask(BOB, "It broke.", bot.group) == "Well, shit."

    assert not await may_swear()
    assert CHANGES["filter"] in await bot.ask(BOB, "/why", bot.group)
    for command, allowed in (("/roleplay on", True), ("/filter strict", False), ("/filter Swearing", True)):
        await bot.send(ADMIN, command, bot.group)
        assert await may_swear() == allowed


@pytest.mark.parametrize(
    ("user", "in_group", "is_off"), [(ALICE, False, False), (OWNER, False, True), (ADMIN, True, True)]
)
async def test_who_can_turn_the_filter_off(bot, user, in_group, is_off):
    chat = bot.group if in_group else None
    await bot.send(user, "/filter off", chat)
    bot.writer.say("Send nudes.", "Send word.")
    assert await bot.ask(user, "Bye.", chat) == ("Send nudes." if is_off else "Send word.")


@on_both
async def test_length_is_asked_for_in_one_chat_and_never_cut(unstarted, server):
    bot = await unstarted.start(**using(server.url))
    server.replies = [long := " ".join(["The lamp turns all night."] * 20)]
    await bot.press(ALICE, (await bot.send(ALICE, "/length"))[0], "short")
    assert (await bot.ask(ALICE, "Well?"), "one short sentence" in server.prompt) == (long, True)
    assert (await bot.ask(BOB, "Well?"), "one short sentence" in server.prompt) == (long, False)
    await bot.send(ALICE, "/length auto")
    assert (await bot.ask(ALICE, "And?"), "one short sentence" in server.prompt) == (long, False)


async def test_a_watched_slip_is_sent_and_reported(unstarted):
    bot = await unstarted.start(engines__chat__guard=True)
    await bot.send(ADMIN, "/guard watch", bot.group)
    bot.writer.say(slip := "Yes, I swim every day.", "Not a stroke.")
    assert await bot.ask(BOB, "Can you swim?", bot.group) == slip
    assert "I cannot swim" in await bot.ask(BOB, "/why", bot.group)
    await Jobs(bot.services).score()
    report = await today(bot)
    assert ([one.reply for one in report.worst], report.total.repaired) == ([slip], 0)


@on_both
@pytest.mark.parametrize(
    ("typed", "heard"),
    [
        ("who is older, BOT or me?", "who is older, Odile or me?"),
        ("BOT, is it late? BOT", "is it late?"),
        ("BOT ((ooc: recap, please))", "((ooc: recap, please))"),
        ("*waves* ((BOT can you recap?))", "*waves* ((Odile can you recap?))"),
        ("BOT *waves* ((sorry, lag))", "*waves*"),
        ("are you a bot BOT", None),
    ],
)
async def test_how_a_mention_reaches_the_model(bot, typed, heard):
    await bot.send(ALICE, typed.replace("BOT", bot.fake.mention), bot.group, mention=False)
    assert (bot.heard() if bot.writer.contexts else None) == (heard and [heard])


@on_discord
async def test_a_timestamp_reaches_the_model_as_a_date(bot):
    await bot.send(ALICE, "see you at <t:1767268800:R>?")
    assert bot.heard() == ["see you at Thursday 1 January 2026, 12:00 UTC?"]
