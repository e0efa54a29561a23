"""Forwards, quotes, stickers and roles."""

from bot.chat import sessions
from tests.bot.conftest import ALICE, BOB, on_discord
from tests.fakes.discord import ADMIN_ROLE, BOT, GUILD, STAMP
from tests.fakes.server import until

PETRA = {"type": "user", "date": 1, "sender_user": {"id": 77, "is_bot": False, "first_name": "Petra"}}
STICKER = {"file_id": "s", "file_unique_id": "s", "type": "regular", "width": 1, "height": 1}
STICKER |= {"is_animated": False, "is_video": False}


def replying_to(bot, text):
    return {"reply_to_message": bot.fake._message(bot.group, bot.fake._user(BOB)) | {"text": text}}


async def test_a_forward_is_neither_its_senders_memory_nor_their_command(unstarted):
    bot = await unstarted.start(engines__chat__recall=True)
    await bot.send(ALICE, "I live in Bergen.")
    await bot.send(ALICE, "Big *news*.\nI live in Seville. I am a vet.", forward_origin=PETRA)
    assert bot.heard()[-1] == "*forwards a message from Petra: Big news . I live in Seville. I am a vet.*"
    await bot.after(bot.fake.say, ALICE, "/forget confirm", forward_origin=PETRA)
    memories = await bot.ask(ALICE, "/memory")
    assert ("Bergen" in memories, "Seville" in memories, "vet" in memories) == (True, False, False)


async def test_a_forward_of_ones_own_message_is_ones_own_words(bot):
    await bot.send(ALICE, "I live in Bergen.", forward_origin=PETRA | {"sender_user": bot.fake._user(ALICE)})
    assert bot.heard() == ["I live in Bergen."]


async def test_a_quote_stays_when_another_message_follows_it(bot, monkeypatch):
    monkeypatch.setattr(sessions, "BURST_PAUSE_SECONDS", 0.5)
    bot.fake.say(ALICE, "look", bot.group, mention=True, **replying_to(bot, "The fair is on Monday."))
    bot.fake.say(ALICE, "will you go?", bot.group, mention=True)
    await until(lambda: bot.fake.sent)
    assert bot.heard() == ["The fair is on Monday.", "look", "will you go?"]


async def test_the_highlighted_part_of_a_long_message_is_the_quote(bot):
    long, part = replying_to(bot, "More notices. " * 50 + "The mill is shut."), {"text": "The mill is shut."}
    await bot.send(ALICE, "true?", bot.group, quote=part | {"position": 700}, **long)
    assert bot.heard() == ["The mill is shut.", "true?"]


async def test_a_sticker_is_answered_where_it_is_meant_for_the_bot(bot):
    laughing = STICKER | {"emoji": "😂"}
    await bot.send(ALICE, "", sticker=laughing)
    assert bot.heard() == ["*sends a sticker: 😂*"]
    (first,) = await bot.send(ALICE, "One.", bot.group)
    assert await bot.send(ALICE, "", bot.group, mention=False, sticker=laughing) == []
    assert await bot.send(ALICE, "", bot.group, mention=False, sticker=laughing, reply_to=first)


@on_discord
async def test_discords_stickers_and_forwards_reach_the_character(bot):
    await bot.send(ALICE, "", sticker_items=[{"id": "5", "name": "wave", "format_type": 1}])
    snapshot = {"type": 0, "content": "The bus is late.", "embeds": [], "attachments": [], "timestamp": STAMP}
    source = {"type": 1, "message_id": "5", "channel_id": "6"}
    forwarded = [{"message": snapshot | {"edited_timestamp": None}}]
    await bot.send(ALICE, "", message_reference=source, message_snapshots=forwarded)
    assert bot.heard()[::2] == ["*sends a sticker: wave*", "*forwards a message from someone else: The bus is late.*"]


@on_discord
async def test_a_role_that_the_bot_holds_calls_it(unstarted):
    unstarted.fake.admins.add(BOT)
    bot = await unstarted.start()
    assert await bot.send(ALICE, f"<@&{GUILD}> <@&77> anyone?", bot.group, mention=False) == []
    await bot.send(ALICE, f"<@&{ADMIN_ROLE}> anyone?", bot.group, mention=False, mention_roles=[str(ADMIN_ROLE)])
    assert bot.heard() == ["anyone?"]
