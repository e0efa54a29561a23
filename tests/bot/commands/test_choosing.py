from bot.commands import answer_to
from bot.messages import Incoming, Place
from tests.bot.conftest import ADMIN, ALICE, BOB, OWNER, on_both, on_discord
from tests.fakes.discord import GUILD, THREAD


async def speaker_for(bot, user, chat=None):
    await bot.send(user, "Hi.", chat)
    return bot.writer.contexts[-1].name


@on_both
async def test_swapping_another_chat_tells_it_only_with_its_next_reply(bot):
    await bot.send(ALICE, "Hi.")
    assert [sent.chat for sent in await bot.send(OWNER, f"/swap juno {bot.id(ALICE)}")] == [OWNER]
    assert await bot.ask(ALICE, "Hi.") == "(Juno speaks here now.)\nJuno heard Hi."
    assert await bot.ask(ALICE, "Hi.") == "Juno heard Hi."
    assert await speaker_for(bot, OWNER) == "Odile"


@on_both
async def test_the_default_leaves_choices_alone_and_all_asks_first(bot):
    await bot.send(ALICE, "/persona bramble")
    await bot.send(OWNER, "/swap juno default")
    assert [await speaker_for(bot, user) for user in (ALICE, BOB)] == ["Bramble", "Juno"]
    (question,) = await bot.send(OWNER, "/swap mortimer all")
    assert await speaker_for(bot, BOB) == "Juno"
    await bot.press(OWNER, question, "Yes, every chat")
    assert [await speaker_for(bot, user) for user in (ALICE, BOB)] == ["Mortimer", "Mortimer"]


@on_both
async def test_a_lock_holds_until_a_swap_without_one(bot):
    await bot.send(OWNER, "/swap juno lock", bot.group)
    assert "locked" in await bot.ask(ADMIN, "/persona bramble", bot.group)
    await bot.send(OWNER, "/swap juno", bot.group)
    await bot.send(ADMIN, "/persona bramble", bot.group)
    assert await speaker_for(bot, ALICE, bot.group) == "Bramble"
    await bot.press(OWNER, (await bot.send(OWNER, "/swap juno all lock"))[0], "Yes, every chat")
    assert "locked" in await bot.ask(BOB, "/persona bramble")


@on_discord
async def test_a_channel_outranks_its_server_which_outranks_the_default(bot):
    await bot.send(ADMIN, "/persona juno server", bot.group)
    assert [await speaker_for(bot, ALICE, chat) for chat in (bot.group, THREAD, None)] == ["Juno", "Juno", "Odile"]
    await bot.send(ADMIN, "/persona bramble", bot.group)
    assert await speaker_for(bot, ALICE, bot.group) == "Bramble"


@on_discord
async def test_a_server_s_lock_holds_in_a_channel_that_had_chosen(bot):
    await bot.send(ADMIN, "/persona bramble", bot.group)
    await bot.send(OWNER, f"/swap juno discord:server:{GUILD} lock")
    assert "locked" in await bot.ask(ADMIN, "/persona mortimer", bot.group)
    await bot.send(OWNER, f"/swap juno discord:server:{GUILD}")
    await bot.send(ADMIN, "/persona mortimer", bot.group)
    assert await speaker_for(bot, ALICE, bot.group) == "Mortimer"


async def test_mistakes_are_named_and_change_nothing(bot):
    assert 'Did you mean "juno"' in await bot.ask(OWNER, "/swap junoo")
    assert "not an id" in await bot.ask(OWNER, "/swap juno 1234567")
    assert "Use it like this" in await bot.ask(OWNER, "/swap")
    assert 'Did you mean "blender"' in await bot.ask(OWNER, "/engine blendr")
    assert 'Did you mean "reset"' in await bot.ask(OWNER, "/rest")
    assert await speaker_for(bot, OWNER) == "Odile"


async def test_reset_starts_afresh(bot):
    await bot.send(ALICE, "One.")
    await bot.send(ALICE, "/RESET")
    await bot.send(ALICE, "Two.")
    assert bot.heard() == ["Two."]


async def test_the_engine_survives_a_restart(bot):
    await bot.send(OWNER, "/engine Blender")
    await bot.start()
    assert "Engine: blender" in await bot.ask(OWNER, "/status")


async def test_listing_the_personas_needs_no_write(bot):
    with bot.db.transaction():
        for text in ("/personas", "/persona"):
            message = Incoming("k", Place(bot.id(ALICE), True), bot.id(ALICE), "Alice", text)
            assert len((await answer_to(message, bot.services, None)).buttons) == 5
