import asyncio

import pytest
from aiohttp import web

from bot.chat import sessions
from bot.config.settings import load_config
from bot.errors import UserError
from bot.platforms.telegram.adapter import Telegram
from tests.bot.conftest import ADMIN, ALICE, BOB
from tests.fakes.server import until
from tests.fakes.telegram import ME, TOKEN, refusal


async def test_menus_follow_the_roles(bot):
    menus = bot.fake.menus
    assert ["mode" in menu for menu in menus.values()] == [False, True, True]
    assert ["swap" in menu for menu in menus.values()] == [False, False, True]


async def test_an_update_is_not_confirmed_before_it_is_committed(unstarted):
    bot = await unstarted.start()
    with bot.db.transaction() as store:
        store.state.set("held", "the write lock")
        polls = bot.fake.polls
        bot.fake.say(ALICE, "Hello.")
        await asyncio.sleep(0.3)
        assert bot.fake.updates
        assert bot.fake.polls <= polls + 1
    await until(lambda: bot.fake.sent and not bot.fake.updates)


async def test_a_batch_keeps_its_order_around_a_command(bot):
    for text in ("One.", "Two.", "/persona juno", "Three.", "Four."):
        bot.fake.say(ALICE, text)
    await until(lambda: bot.reception.accepted == 5)
    await bot.reception.idle()
    assert (bot.writer.contexts[-1].name, bot.fake.sent[-1].text[-5:]) == ("Juno", "Four.")
    assert [text for text in bot.heard() if "heard" not in text][-2:] == ["Three.", "Four."]


async def test_a_message_delivered_twice_is_answered_once(bot):
    await bot.send(ALICE, "Hello.", message_id=77)
    assert await bot.send(ALICE, "Hello.", message_id=77) == []


async def test_what_is_not_for_this_bot_is_ignored(bot):
    bot.fake.say(ALICE, "Beep.", bot.group, mention=True, **{"from": ME | {"id": 9}})
    bot.fake.say(ALICE, "/help@other_bot", bot.group)
    bot.fake.say(ALICE, "From the channel.", bot.group, mention=True, is_automatic_forward=True)
    bot.fake.push({"edited_message": {"message_id": 1, "date": 1, "chat": {"id": 3, "type": "private"}, "text": "x"}})
    assert await bot.send(ALICE, "/dice", bot.group) == []
    assert await bot.send(ALICE, "Mail me@staytrue_bot.example", bot.group, mention=False) == []
    assert "You: telegram:3" in await bot.ask(ALICE, "/whoami@Staytrue_Bot", bot.group)
    assert len(bot.fake.sent) == 1


async def test_a_topic_is_its_own_conversation_but_a_reply_chain_is_not(bot):
    (in_topic,) = await bot.send(ALICE, "One.", bot.group, message_thread_id=5, is_topic_message=True)
    (in_chain,) = await bot.send(ALICE, "Two.", bot.group, message_thread_id=6)
    assert (in_topic.thread, in_chain.thread) == (5, None)
    assert bot.heard() == ["Two."]


async def test_a_song_gets_a_short_answer_in_private_only(bot):
    song = {"file_id": "v", "file_unique_id": "v", "duration": 1}
    assert await bot.ask(ALICE, "", audio=song) == sessions.TEXT_ONLY
    assert await bot.ask(ALICE, "", bot.group, mention=False, audio=song) == ""


async def test_model_text_pings_nobody(bot):
    bot.writer.say("Ask @someone or ada@example.com.")
    assert await bot.ask(ALICE, "Who?") == "Ask @\u2060someone or ada@example.com."


async def test_an_anonymous_admin_has_rights_but_no_personal_data(bot):
    as_group = {"sender_chat": {"id": bot.group, "type": "supergroup", "title": "Group"}, "from": ME | {"id": 9}}
    as_channel = as_group | {"sender_chat": {"id": -7, "type": "channel", "title": "Channel"}}

    async def answer(text, sender):
        return (await bot.after(bot.fake.say, ALICE, text, bot.group, **sender))[0].text

    assert (await answer("/persona juno", as_channel)).startswith("Only ")
    assert "Juno speaks" in await answer("/persona juno", as_group)
    assert "your own name" in await answer("/forget confirm", as_group)


@pytest.mark.parametrize("announced", [True, False])
async def test_a_group_keeps_everything_under_its_new_id(bot, announced):
    await bot.send(ADMIN, "/persona juno", bot.group)
    if announced:
        await bot.send(ALICE, "One.", bot.group)
        bot.fake.say(ALICE, "", bot.group, migrate_to_chat_id=-200)
    else:
        bot.fake.failures.append(refusal(400, "Bad Request: group chat was upgraded", migrate_to_chat_id=-200))
        assert [sent.chat for sent in await bot.send(ALICE, "One.", bot.group)] == [-200]
    await bot.send(ALICE, "Two.", -200)
    assert bot.heard() == ["One.", "Juno heard One.", "Two."]


@pytest.mark.parametrize("notice", [(-100, {"migrate_to_chat_id": -200}), (-200, {"migrate_from_chat_id": -100})])
async def test_a_listed_group_stays_listed_as_a_supergroup(unstarted, notice):
    bot = await unstarted.start(access__chats="telegram:-100")
    bot.fake.say(ALICE, "", notice[0], **notice[1])
    assert await bot.ask(ALICE, "One.", -200) == "Odile heard One."
    await bot.start()
    assert await bot.ask(ALICE, "Two.", -200) == "Odile heard Two."
    assert "private" in await bot.ask(ALICE, "Three.", -300)


async def test_an_update_that_the_library_cannot_parse_stalls_nothing_and_logs_no_text(bot, caplog):
    bot.fake.push({"message": {"text": "xyzzy"}})
    bot.fake.push({"callback_query": "xyzzy"})
    bot.fake.say(ALICE, "Still xyzzy.", forward_origin={"type": "user"})
    bot.fake.say(BOB, "Hello.")
    await until(lambda: len(bot.fake.sent) == 2 and not bot.fake.updates)
    assert {sent.text for sent in bot.fake.sent} == {"Odile heard Still xyzzy.", "Odile heard Hello."}
    assert "is skipped" in (await bot.alerts())[0]
    assert "xyzzy" not in caplog.text


async def test_an_answer_that_is_not_json_is_not_logged(bot, caplog):
    bot.fake.failures.append(web.Response(text='{"ok": true, "result": {"text": "xyzzy'))
    assert await bot.ask(ALICE, "Hello.") == "Odile heard Hello."
    assert "xyzzy" not in caplog.text


async def test_a_send_is_retried_but_not_to_someone_who_blocked_the_bot(bot):
    bot.fake.failures += [refusal(429, "Too Many Requests", retry_after=1), refusal(502, "Bad Gateway")]
    assert await bot.ask(ALICE, "One.") == "Odile heard One."
    bot.fake.failures.append(refusal(403, "Forbidden: bot was blocked by the user"))
    assert await bot.ask(BOB, "Two.") == ""
    assert await bot.ask(BOB, "Three.") == "Odile heard Three."


async def test_the_doctor_names_privacy_mode_and_a_bad_token(bot):
    bot.fake.privacy_mode = True
    good, bad = (Telegram(token, bot.services.settings) for token in (bot.services.config.tokens["telegram"], "1:no"))
    assert "/setprivacy" in (await good.examine())[1].text
    with pytest.raises(UserError, match="BotFather"):
        await bad.examine()
    await asyncio.gather(good.close(), bad.close())


async def test_requests_go_through_the_environment_s_proxy(unstarted, monkeypatch):
    """The fake answers a proxy's request like any other, and nothing listens at the address that the bot is given."""
    monkeypatch.setenv("http_proxy", f"http://{unstarted.fake.address}")
    monkeypatch.setenv("no_proxy", "example.invalid")
    platform = Telegram(TOKEN, load_config().settings)
    try:
        assert "@staytrue_bot" in (await platform.examine())[0].text
    finally:
        await platform.close()


async def test_a_flood_of_commands_asks_once_who_is_an_admin(bot):
    for text in ("/dice", "/dice", "/help", "/reset", "/help"):
        await bot.send(ALICE, text, bot.group)
    assert bot.fake.looked_up == [bot.group]
    assert "chat admin" in await bot.ask(ADMIN, "/whoami", bot.group)
    bot.fake.admins.clear()
    assert "chat admin" not in await bot.ask(ADMIN, "/whoami", bot.group)
