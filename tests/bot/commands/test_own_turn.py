"""/retry and its versions, /continue and /undo."""

import asyncio

from bot.chat import sessions
from tests.bot.conftest import ADMIN, ALICE, BOB, on_both
from tests.fakes.server import until


@on_both
async def test_retry_replaces_the_reply_in_place_and_buttons_go_back_and_forth(bot):
    bot.writer.say("First try.", "Bob's.", "Second try.", "Third try.", "Later.")
    (reply,) = await bot.send(ALICE, "Hello.", bot.group)
    assert "no reply to you" in await bot.ask(BOB, "/retry", bot.group)
    await bot.send(BOB, "Me too.", bot.group)
    await bot.send(ALICE, "/retry", bot.group)
    assert (reply.text, list(reply.buttons), bot.heard()) == ("Second try.", ["◀ 1/2", "Another"], ["Hello."])
    assert await bot.press(ALICE, reply, "Another") == []
    assert await bot.press(ALICE, reply, "◀ 2/3") == []
    assert (reply.text, list(reply.buttons)) == ("Second try.", ["◀ 1/3", "3/3 ▶"])
    assert "Only the latest reply to you" in (await bot.press(BOB, reply, "3/3 ▶"))[0].text
    await bot.send(ALICE, "And?", bot.group)
    assert bot.heard() == ["Hello.", "Second try.", "Me too.", "Bob's.", "And?"]
    assert "Only the latest reply to you" in (await bot.press(ALICE, reply, "3/3 ▶"))[0].text


async def test_only_the_chosen_version_is_remembered(unstarted):
    bot = await unstarted.start(engines__chat__recall=True)
    bot.writer.say("I own a tortoise called Pendulum.", "I collect old postcards from Peru.")

    async def remembered():
        listing = await bot.ask(ALICE, "/memory")
        return [word for word in ("thimbles", "tortoise", "postcards") if word in listing]

    await bot.send(ALICE, "I collect thimbles. Tell me something.")
    await bot.send(ALICE, "/retry")
    assert await remembered() == ["thimbles", "postcards"]
    await bot.send(ALICE, "/retry 1")
    assert await remembered() == ["thimbles", "tortoise"]
    assert "has 2 version" in await bot.ask(ALICE, "/retry 3")
    await bot.send(ALICE, "/undo")
    assert await remembered() == []


@on_both
async def test_a_shorter_version_takes_the_longer_ones_other_parts_away(bot):
    long = "Word " + " ".join(f"{'w' * 400}{number}" for number in range(12)) + "."
    bot.writer.say(long, "Short.")
    first, *rest = await bot.send(ALICE, "Hello.")
    await bot.send(ALICE, "/retry")
    assert (first.text, bot.fake.withdrawn) == ("Short.", rest)
    assert rest
    again = await bot.press(ALICE, first, "◀ 1/2")
    assert " ".join(part.text for part in (first, *again)) == long
    assert (first.buttons, list(again[-1].buttons)) == ({}, ["2/2 ▶"])


async def test_a_retry_that_fails_loses_nothing_and_a_failed_turn_can_be_retried(bot):
    bot.writer.say("One.", *[""] * 8, "Two.")
    (reply,) = await bot.send(ALICE, "Hello.")
    assert (await bot.ask(ALICE, "/retry"), reply.text) == (sessions.APOLOGY, "One.")
    assert await bot.ask(ALICE, "Again.") == sessions.APOLOGY
    assert await bot.ask(ALICE, "/retry") == "Two."
    assert bot.heard() == ["Hello.", "One.", "Again."]


@on_both
async def test_continue_goes_on_from_the_reply_and_undo_takes_back_both(bot):
    bot.writer.say("It was dark.", "Then the lamp failed.", "Then a ship came.", "Yes.")
    await bot.send(ALICE, "What happened?")
    more = (await bot.send(ALICE, "/continue"))[-1]
    assert (more.text, bot.writer.contexts[-1].begun) == ("Then the lamp failed.", "It was dark.")
    await bot.send(ALICE, "/retry")
    assert (more.text, bot.writer.contexts[-1].begun) == ("Then a ship came.", "It was dark.")
    await bot.send(ALICE, "Oh?")
    assert bot.heard() == ["What happened?", "It was dark.", "Then a ship came.", "Oh?"]
    await bot.send(ALICE, "/undo")
    await bot.send(ALICE, "/undo")
    await bot.send(ALICE, "Hi.")
    assert bot.heard() == ["Hi."]


@on_both
async def test_an_admin_undoes_anyones_latest_turn(bot):
    bot.writer.say("Yes.")
    for user, text in ((ADMIN, "Mine."), (ALICE, "Hers."), (BOB, "His.")):
        await bot.send(user, text, bot.group)
    assert "Only a group's admins" in await bot.ask(ALICE, f"/undo {bot.id(BOB)}", bot.group)
    assert "exchange with User3" in await bot.ask(ADMIN, f"/undo {bot.id(ALICE)}", bot.group)
    assert "exchange with User4" in await bot.ask(ADMIN, "/undo", bot.group)
    await bot.send(BOB, "Well?", bot.group)
    assert bot.heard() == ["Mine.", "Yes.", "Well?"]


async def test_undo_after_an_answer_out_of_character_takes_back_only_that(bot):
    bot.writer.say("Yes.")
    await bot.send(ALICE, "Hello.")
    await bot.send(ALICE, "are you a bot?")
    assert "out of character" in await bot.ask(ALICE, "/retry")
    assert "never heard it" in await bot.ask(ALICE, "/undo")
    await bot.send(ALICE, "Well?")
    assert bot.heard() == ["Hello.", "Yes.", "Well?"]


async def test_a_command_that_is_cut_off_after_its_work_is_not_run_again(bot, monkeypatch):
    for text in ("One.", "Two."):
        await bot.send(ALICE, text)
    write, cut_off = bot.db.write, asyncio.Event()

    async def dying(*arguments):
        await write(*arguments)
        cut_off.set()
        await asyncio.Future()

    monkeypatch.setattr(bot.db, "write", dying)
    bot.fake.command(ALICE, "/undo")
    await cut_off.wait()
    await bot.start()
    await bot.send(ALICE, "Three.")
    await until(lambda: len(bot.writer.contexts) == 3)
    assert bot.heard() == ["One.", "Odile heard One.", "Three."]
    assert sum(sent.text.startswith("Undone") for sent in bot.fake.sent) == 1
