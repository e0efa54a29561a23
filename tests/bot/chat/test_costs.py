"""What people can make the bot ask of a model."""

import pytest

from bot.chat import caps
from bot.chat.admission import TOO_FAST, TOO_MANY_EDITS
from bot.config.settings import Settings
from engine.api import Usage
from tests.bot.chat.test_model_servers import server, using  # noqa: F401
from tests.bot.conftest import ALICE, BOB, OWNER
from tests.fakes.model_server import DROP, count
from tests.storage.rows import every_row


def said_to(bot, chat):
    return [sent.text for sent in bot.fake.sent if sent.chat == chat]


def tokens(bot):
    return [
        (row["prompt_tokens"], row["reply_tokens"]) for row in every_row(bot.services.config.database_url)["replies"]
    ]


async def test_each_reply_of_a_cast_counts_against_the_limit(unstarted):
    bot = await unstarted.start(limits__messages_per_minute=7)
    for name in ("odile", "juno", "bramble", "mortimer", "sprocket"):
        await bot.send(ALICE, f"/cast add {name}")
    bot.writer.script = lambda scene: f"{len(bot.writer.contexts)}."
    for number in range(6):
        await bot.send(ALICE, f"What do you all say to {number}?")
    assert (len(bot.writer.contexts), said_to(bot, ALICE).count(TOO_FAST)) == (7, 1)
    assert await bot.ask(BOB, "Hello.") == "8."


async def test_redraws_count_against_the_limit_even_if_nothing_comes_of_them(unstarted):
    bot = await unstarted.start(limits__messages_per_minute=6)
    bot.writer.say("")
    for number in range(5):
        await bot.send(ALICE, f"Number {number}.")
    assert len(bot.writer.contexts) == 8  # the second turn began within the limit


async def test_edits_are_limited_and_their_writer_is_told(unstarted):
    bot = await unstarted.start(limits__messages_per_minute=2)
    said = await bot.post(ALICE, "Zero.")
    for text in ("One.", "Two.", "Three.", "Four."):
        await bot.after(bot.fake.rewrite, said, text)
    await bot.send(ALICE, "Well?")
    assert (bot.heard()[0], said_to(bot, ALICE).count(TOO_MANY_EDITS)) == ("Two.", 1)


async def test_a_reply_has_the_tokens_of_all_its_drafts_as_the_server_counts_them_or_more(server, unstarted):  # noqa: F811
    bot = await unstarted.start(**using(server.url))
    server.usage, server.replies = {"prompt_tokens": 700, "completion_tokens": 9}, ["", "Indeed it is."]
    await bot.send(ALICE, "Is it late?")
    server.usage, server.replies = None, ["So they say."]
    await bot.send(ALICE, "Is it cold?")
    told, (prompt, reply) = tokens(bot)
    assert told == (1400, 18)
    assert count(server.prompt) <= prompt < 2 * count(server.prompt)
    assert count("So they say.") <= reply < 10


async def test_a_users_cap_holds_through_restarts_and_forget_and_spares_the_rest(server, unstarted, monkeypatch):  # noqa: F811
    bot = await unstarted.start(**using(server.url), limits__server_tokens_per_user_per_day=100)
    server.replies = [f"Indeed {DROP}", "Indeed it is."]
    await bot.send(ALICE, "One.")
    assert caps.REACHED[caps.EACH_USER] in await bot.ask(ALICE, "Two.")
    await bot.send(ALICE, "/forget confirm")
    await bot.start()
    assert caps.REACHED[caps.EACH_USER] in await bot.ask(ALICE, "Three.")
    assert (len(server.asked), len(said_to(bot, OWNER))) == (2, 1)
    assert await bot.ask(BOB, "Hello.") == "Indeed it is."
    monkeypatch.setattr(caps, "today", lambda settings: "2999-01-01")
    assert await bot.ask(ALICE, "Four.") == "Indeed it is."


async def test_at_the_overall_cap_the_fallback_takes_over_and_everyone_is_told_once(server, unstarted):  # noqa: F811
    bot = await unstarted.start(**using(server.url, fallback="chat"), limits__server_tokens_per_day=100)
    for user, text in ((ALICE, "One."), (BOB, "Two."), (BOB, "Three.")):
        await bot.send(user, text)
    note, *replies = said_to(bot, BOB)
    assert (caps.REACHED[caps.OVERALL] in note, replies) == (True, ["Odile heard Two.", "Odile heard Three."])
    assert (len(server.asked), [caps.OVERALL in text for text in said_to(bot, OWNER)]) == (1, [True])


async def test_a_capped_server_does_not_stand_in_either(server, unstarted, monkeypatch):  # noqa: F811
    monkeypatch.setattr("engine.hosting.failover.PATIENCE_SECONDS", 0)
    first = {"engines__first__kind": "openai", "engines__first__url": "http://127.0.0.1:9", "engine__default": "first"}
    monkeypatch.setattr("engine.settings.EngineSettings.outside_host", property(lambda one: one.url == server.url))
    bot = await unstarted.start(**using(server.url) | first, engines__first__fallback="own")
    await bot.db.write(caps.charge, caps.today(bot.services.settings), [(bot.id(ALICE), 10**9)])
    await bot.send(ALICE, "Hello.")
    assert not server.asked
    assert await bot.ask(BOB, "Hello.") == "Indeed it is."


@pytest.mark.parametrize(
    ("url", "model", "is_capped"),
    [
        ("https://models.example/v1", "", True),
        ("http://localhost:11434", "big:120b-cloud", True),
        *(
            (f"http://{host}:11434", "small", False)
            for host in ("localhost", "127.0.0.1", "[::1]", "box.lan", "ollama")
        ),
    ],
)
def test_by_default_only_a_server_outside_is_capped(url, model, is_capped):
    settings = Settings(engines={"own": {"kind": "openai", "url": url, "model": model}})
    owed = caps.charges(settings, "telegram:3", [Usage("own", 5, 2), Usage("chat", 5, 2)])
    assert owed == [("telegram:3", 7), ("", 7)] * is_capped
