import io

import pytest
from PIL import Image

from bot.chat import sessions
from bot.errors import UserError
from bot.messages import Outgoing, Place
from bot.personas import library
from bot.platforms.discord import interactions
from bot.platforms.discord.adapter import Discord
from tests.bot.conftest import ALICE, BOB, OWNER, on_discord
from tests.fakes.discord import MANAGE_WEBHOOKS, THREAD, answer, user_of
from tests.fakes.server import until

pytestmark = on_discord


async def test_names_are_completed(bot):
    bot.fake.command(ALICE, "/persona mor", kind=4)
    assert await until(lambda: bot.fake.suggestions) == [["mortimer"]]


async def test_a_thread_is_its_own_conversation(bot):
    await bot.send(ALICE, "One.", bot.group)
    (sent,) = await bot.send(ALICE, "Two.", THREAD)
    assert sent.thread == THREAD
    assert bot.heard() == ["Two."]


async def test_other_bots_are_ignored(bot):
    bot.fake.say(BOB, "Beep.", bot.group, mention=True, author=user_of(BOB) | {"bot": True})
    bot.fake.say(BOB, "Hook.", bot.group, mention=True, webhook_id="9", application_id="9")  # answers a command
    await bot.send(ALICE, "Hi.", bot.group)
    assert bot.heard() == ["Hi."]


async def test_mentions_reach_the_character_as_names(bot):
    await bot.send(ALICE, f"Do you know <@{BOB}>? <:wave:123>", bot.group, mentions=[user_of(BOB)])
    assert bot.heard() == ["Do you know User4? :wave:"]


async def test_an_attachment_alone_gets_a_short_answer(bot):
    photo = {"id": "1", "filename": "a.jpg", "size": 1, "url": "", "proxy_url": ""}
    assert await bot.ask(ALICE, "", attachments=[photo]) == sessions.TEXT_ONLY


async def test_a_persona_speaks_through_a_webhook_and_hears_replies_to_it(unstarted, data):
    unstarted.fake.permissions |= MANAGE_WEBHOOKS
    bot = await unstarted.start()
    card = ("card.png", (data / "cards" / "Seraphina_v2_and_ccv3.png").read_bytes())
    await bot.send(OWNER, "/character import", file=card)
    (first,) = await bot.send(ALICE, "One.", THREAD)
    await bot.send(OWNER, "/swap seraphina", bot.group)
    (second,) = await bot.send(ALICE, "Two.", THREAD, mention=False, reply_to=first)
    assert [(sent.name, sent.thread) for sent in (first, second)] == [("Odile", THREAD), ("Seraphina", THREAD)]
    assert [sent.raw["face"] and sent.raw["face"][:14] for sent in (first, second)] == [None, "data:image/png"]


@pytest.mark.parametrize("room", [15, 1])
async def test_each_face_keeps_its_webhook_while_the_channel_has_room(unstarted, room):
    unstarted.fake.permissions |= MANAGE_WEBHOOKS
    unstarted.fake.most_webhooks, bot = room, await unstarted.start()
    for slug, colour in (("odile", "red"), ("juno", "blue")):
        Image.new("RGB", (8, 8), colour).save(face := io.BytesIO(), "PNG")
        await bot.db.write(library.save, slug, library.bundled(slug), face.getvalue())
        await bot.send(OWNER, f"/cast add {slug}", bot.group)
    said = [(await bot.send(ALICE, f"{name}, hello.", bot.group))[0] for name in ("Odile", "Juno", "Odile")]
    said += await bot.send(BOB, "Juno, hello.", bot.group)
    assert len({(sent.name, sent.raw["face"]) for sent in said}) == len({sent.raw["face"] for sent in said}) == 2
    assert bool(bot.fake.avatars) == (room == 1)
    await bot.start()
    bot.writer.say("Once more.")
    for user, sent in ((BOB, said[3]), (ALICE, said[2])):
        await bot.send(user, "/retry", bot.group)
        assert sent.text == "Once more."


async def test_without_the_content_intent_it_connects_and_speaks_as_the_bot(unstarted):
    unstarted.fake.permissions |= MANAGE_WEBHOOKS
    unstarted.fake.content_intent = False
    bot = await unstarted.start()
    (sent,) = await bot.send(ALICE, "Hi.", bot.group)
    assert (sent.text, sent.name) == ("Odile heard Hi.", None)


async def test_users_text_is_not_markup_in_the_bots_own_messages(bot):
    assert '"\\*\\*x\\*\\*[a\\](b)"' in await bot.ask(ALICE, "/persona **x**[a](b)")


async def test_a_send_is_retried_but_not_where_it_is_forbidden(bot):
    bot.fake.failures += [answer({"retry_after": 0.01}, 429, Via="1.1 google"), answer({"message": "Down"}, 503)]
    assert await bot.ask(ALICE, "One.") == "Odile heard One."
    bot.fake.failures.append(answer({"message": "Missing Access", "code": 50001}, 403))
    assert await bot.ask(ALICE, "Two.") == ""
    assert await bot.ask(ALICE, "Three.") == "Odile heard Three."


async def test_a_send_whose_answer_is_lost_is_not_repeated(bot):
    bot.fake.lost_answers = 1
    assert [await bot.ask(ALICE, "Hi.") for _ in range(2)] == ["Odile heard Hi."] * 2


async def test_opening_private_channels_too_fast_is_waited_out(bot):
    bot.fake.refusals["open"].append(answer({"message": "Too fast", "code": 40003}, 400))
    mail = Outgoing(Place(bot.id(OWNER), private=True), "News.")
    await bot.db.write(bot.services.courier.post, mail, None)
    await bot.reception.resume()
    await bot.reception.idle()
    assert [sent.text for sent in bot.fake.sent] == ["News."]


async def test_a_failed_sync_keeps_nobody_offline_and_is_tried_again(unstarted, monkeypatch):
    monkeypatch.setattr("bot.platforms.discord.client.SYNC_WAIT_SECONDS", 0)
    unstarted.fake.refusals["sync"] += [answer({"message": "No", "code": 30034}, 400) for _ in range(1000)]
    bot = await unstarted.start()
    assert (await bot.ask(ALICE, "Hi."), bot.fake.commands) == ("Odile heard Hi.", {})
    assert "slash commands cannot be updated" in (await bot.alerts())[0]
    bot.fake.refusals.clear()
    await until(lambda: bot.fake.commands)


async def test_a_form_does_not_wait_behind_the_chat_s_mail(bot):
    async with bot.db.locks.if_free(f"mail {bot.id(OWNER)}"):
        await bot.send(OWNER, "/character new")
        assert len(bot.fake.forms) == 1


async def test_a_form_that_comes_too_late_becomes_a_button(bot, monkeypatch):
    with monkeypatch.context() as hurried:
        hurried.setattr(interactions, "FORM_SECONDS", 0)
        (late,) = await bot.send(OWNER, "/character new")
    await bot.press(OWNER, late, "Open the form")
    assert len(bot.fake.forms) == 1


async def test_a_link_in_an_answer_gets_no_preview(bot):
    assert "<https://example.com/a>" in await bot.ask(ALICE, "/persona https://example.com/a")


async def test_the_doctor_names_the_intent_missing_rights_and_a_bad_token(bot):
    bot.fake.content_intent = False
    invite, intent, rights = await bot.platform.examine()
    assert "oauth2/authorize?client_id=" in invite.link
    assert "Message Content" in intent.text
    assert "lacks: manage webhooks" in rights.text
    with pytest.raises(UserError, match="Reset Token"):
        await Discord("wrong", bot.services.settings).examine()


async def test_a_private_answer_whose_interaction_is_gone_comes_by_direct_message(bot):
    channel = Place(bot.id(bot.group), private=False)
    await bot.platform.send(Outgoing(channel, "Yours.", "interaction:1", only_for=bot.id(ALICE)))
    assert [sent.chat for sent in bot.fake.sent] == [ALICE]
    assert {(*one["contexts"], *one["integration_types"]) for one in bot.fake.commands.values()} == {(0, 1, 0)}
