"""Following a channel, parts and notes, edits, deletions, proxies and admins' blocks."""

import json
import time
import tomllib

import pytest

from bot.chat import sessions
from bot.chat.parts import name_in
from bot.chat.transcript import OVERHEARD_MESSAGES
from bot.personas import library
from bot.platforms.discord import proxies
from tests.bot.conftest import ADMIN, ALICE, BOB, OWNER, on_both, on_discord
from tests.fakes.discord import BOT, GUILD, THREAD
from tests.fakes.server import until
from tests.storage.rows import every_row

PLURALKIT = "466378653216014359"


def is_stored(bot, words):
    return words in str(every_row(bot.services.config.database_url))


async def chatter(bot, user, text, chat=None):
    assert await bot.send(user, text, chat or bot.group, mention=False) == []


@on_both
async def test_it_follows_a_chat_only_while_an_admin_has_that_on(bot):
    await chatter(bot, BOB, "Before.")
    await bot.send(ADMIN, "/follow on", bot.group)
    assert "turned /follow on" in await bot.ask(BOB, "/privacy", bot.group)
    await chatter(bot, BOB, "*drops the key* ((sorry, lag))")
    await chatter(bot, BOB, "((brb))")
    await bot.send(ALICE, "Who has the key?", bot.group)
    assert bot.heard() == ["*drops the key*", "Who has the key?"]
    await chatter(bot, BOB, "Waiting.")
    await bot.send(ADMIN, "/follow off", bot.group)
    assert [is_stored(bot, words) for words in ("Before", "drops", "sorry, lag", "Waiting", "Who has")] == [
        False
    ] * 4 + [True]


async def test_what_is_overheard_is_kept_no_longer_than_the_scene_needs(bot):
    await bot.send(ADMIN, "/follow on", bot.group)
    for number in range(OVERHEARD_MESSAGES + 1):
        await chatter(bot, BOB, f"Chatter {number}.")
    assert (is_stored(bot, "Chatter 0."), is_stored(bot, "Chatter 1.")) == (False, True)
    await bot.send(ALICE, "Hello.", bot.group)
    with bot.db.transaction() as store:
        for _ in range(96):
            store.conversations.append(1, bot.id(ALICE), "User3", "More.")
    await bot.send(ALICE, "Hello again.", bot.group)
    await chatter(bot, BOB, "Unanswered.")
    await bot.db.write(lambda store: store.personal_data.prune_inbox(time.time() + 3 * 3600))
    assert (is_stored(bot, "Chatter"), is_stored(bot, "Unanswered")) == (False, False)


async def test_export_and_forget_cover_what_was_overheard_and_who_they_play(bot):
    bot.writer.say("Yes.")
    await bot.send(ADMIN, "/follow on", bot.group)
    await bot.send(BOB, "/iam Kael, a xyzzy", bot.group)
    await chatter(bot, BOB, "Heard xyzzy.")
    await bot.send(ALICE, "Hello.", bot.group)
    await chatter(bot, BOB, "Waiting xyzzy.")
    quoted = {"reply_to_message": bot.fake._message(bot.group, bot.fake._user(BOB)) | {"text": "Waiting xyzzy."}}
    await bot.send(ALICE, "Quite.", bot.group, mention=False, **quoted)
    (export,) = await bot.send(BOB, "/export")
    data = json.loads(export.files["staytrue-export.json"])
    texts = [one["text"] for kind in ("notes", "messages", "overheard") for one in data[kind]]
    assert texts == ["Kael, a xyzzy", "Heard xyzzy.", "Waiting xyzzy."]
    await bot.send(BOB, "/forget confirm")
    assert (is_stored(bot, "xyzzy"), is_stored(bot, "Kael")) == (False, False)


@on_discord
async def test_a_thread_is_not_overheard_in_its_channel(bot):
    await bot.send(ADMIN, "/follow on", bot.group)
    await chatter(bot, BOB, "In the thread.", THREAD)
    await bot.send(ALICE, "Hello.", bot.group)
    assert bot.heard() == ["Hello."]


@pytest.mark.parametrize(
    ("part", "name"),
    [("Kael, a knight", "Kael"), ("Dr. Vane - a chemist", "Dr. Vane"), ("wren", "wren"), ("a knight, lost", "")],
)
def test_a_part_is_named_by_its_first_words(part, name):
    assert name_in(part) == name


@on_both
async def test_parts_and_the_authors_note_reach_the_scene_and_people_are_kept_apart(bot):
    await bot.send(ALICE, "/iam Kael, a knight", bot.group)
    await bot.send(BOB, "/iam Kael", bot.group)
    await bot.send(ADMIN, "/iam Odile", bot.group)
    await bot.send(ADMIN, "/note A storm is coming.", bot.group)
    for user in (BOB, ADMIN, ALICE):
        await bot.send(user, "Hello.", bot.group)
    scene = bot.writer.contexts[-1]
    assert [turn.author for turn in scene.history if not turn.own] == ["Kael", "Odile 2", "Kael 2"]
    assert (scene.plays, scene.authors_note) == ("Kael, a knight", "A storm is coming.")
    await bot.send(ALICE, "/iam off", bot.group)
    await bot.send(ALICE, "Hello.", bot.group)
    assert (bot.writer.contexts[-1].plays, bot.writer.contexts[-1].history[-1].author) == ("", "User3")


@on_both
async def test_an_edit_changes_the_history_and_drops_what_it_no_longer_says(unstarted):
    bot = await unstarted.start(engines__chat__recall=True)
    bot.writer.say("I see.")
    said = await bot.post(ALICE, "I live in Bergen. I keep bees.")
    assert await bot.after(bot.fake.rewrite, said, "I don't live in Bergen. I keep bees.") == []
    memories = await bot.ask(ALICE, "/memory")
    assert ("Bergen" in memories, "bees" in memories) == (False, True)
    await bot.send(ALICE, "Well?")
    assert bot.heard() == ["I don't live in Bergen. I keep bees.", "I see.", "Well?"]


@on_discord
async def test_after_a_deletion_no_trace_quotes_it_and_undo_takes_only_its_reply(unstarted):
    bot = await unstarted.start(engines__chat__recall=True)
    bot.writer.say("I see.")
    first, second = [await bot.post(ALICE, text) for text in ("I live in Bergen.", "Remind me where I live?")]
    assert "Bergen" in await bot.ask(ALICE, "/why")
    await bot.after(bot.fake.delete, first)
    assert not is_stored(bot, "Bergen")
    third = await bot.post(ALICE, "Three.")
    await bot.after(bot.fake.delete, third)
    await bot.send(ALICE, "/undo")
    await bot.send(ALICE, "Well?")
    assert bot.heard() == [second["content"], "I see.", "Well?"]


async def test_a_sad_face_is_no_aside_and_a_retry_keeps_the_quote(bot):
    quoted = {"reply_to_message": bot.fake._message(bot.group, bot.fake._user(BOB)) | {"text": "He ran off. ((brb))"}}
    await bot.send(ALICE, "my dog :(( what now?", bot.group, **quoted)
    await bot.send(ALICE, "/retry", bot.group)
    assert bot.heard() == ["He ran off.", "my dog :(( what now?"]


@on_discord
async def test_a_deleted_message_or_reply_leaves_the_history_with_its_memories(unstarted):
    bot = await unstarted.start(engines__chat__recall=True)
    bot.writer.say("I own a tortoise called Pendulum.", "Yes.")
    said = await bot.post(ALICE, "I live in Bergen.", bot.group)
    await bot.after(bot.fake.delete, said)
    assert not is_stored(bot, "Bergen")
    assert "tortoise" in await bot.ask(ALICE, "/memory", bot.group)
    await bot.after(bot.fake.delete, bot.fake.sent[0].raw["message"] | {"guild_id": str(GUILD)})
    assert "Nothing is remembered" in await bot.ask(ALICE, "/memory", bot.group)
    await bot.send(ALICE, "Well?", bot.group)
    assert bot.heard() == ["Well?"]


@on_discord
@pytest.mark.parametrize("program", [PLURALKIT, None])
@pytest.mark.parametrize("moment", ["while it waits", "while it is answered", "after its answer"])
async def test_a_proxied_message_is_answered_once_and_is_its_writers(bot, monkeypatch, moment, program):
    monkeypatch.setattr(sessions, "BURST_PAUSE_SECONDS", 0.5 if moment == "while it waits" else 0)
    bot.writer.say("Evening.")
    if moment == "while it is answered":
        bot.writer.may_speak.clear()
    typed = bot.fake.say(ALICE, f"k: <@{BOT}> Good evening.", bot.group)
    await until(lambda: bot.fake.sent if moment == "after its answer" else bot.writer.contexts or "waits" in moment)
    bot.fake.proxy("Kael", f"<@{BOT}> Good evening.", application=program)
    bot.fake.delete(typed)
    await until(lambda: bot.reception.accepted == 3)
    bot.writer.may_speak.set()
    await bot.reception.idle()
    assert [sent.text for sent in bot.fake.sent] == ["Evening."]
    await bot.send(BOB, "Well?", bot.group)
    assert [turn.author for turn in bot.writer.contexts[-1].history if not turn.own] == ["Kael", "User4"]
    await bot.press(ALICE, (await bot.send(ALICE, "/forget"))[0], "Yes, forget me")
    assert not is_stored(bot, "Good evening")


@on_discord
@pytest.mark.parametrize(("program", "words"), [(None, "me"), (PLURALKIT, "me"), (None, "tell me something")])
async def test_no_post_displaces_a_message_that_still_stands(bot, monkeypatch, program, words):
    monkeypatch.setattr(proxies, "DELETION_SECONDS", 0.05)
    monkeypatch.setattr(sessions, "BURST_PAUSE_SECONDS", 0.3)
    await bot.accepted(bot.fake.say, ALICE, "tell me something", bot.group, mention=True)
    await bot.after(bot.fake.proxy, "Bridge", words, application=program)
    assert [(turn.author, turn.text) for turn in bot.writer.contexts[-1].history[1:]] == [
        ("User3", "tell me something")
    ]


@on_discord
@pytest.mark.parametrize("typed", ["k: Hello.", "as kael says to you Hello.", "/k Hello.", "k: H3llo.", ""])
async def test_no_proxy_gets_a_blocked_user_through(bot, monkeypatch, typed):
    monkeypatch.setattr(proxies, "DELETION_SECONDS", 0.05)
    await bot.send(OWNER, f"/block {bot.id(ALICE)}")
    await bot.post(ALICE, typed, bot.group, mention=False)
    await bot.after(bot.fake.proxy, "Kael", f"<@{BOT}> Hello.", application=PLURALKIT)
    assert not bot.writer.contexts


@on_discord
async def test_an_unknown_webhook_is_answered_three_times_until_a_person_speaks(bot):
    for number in range(3):
        assert await bot.after(bot.fake.proxy, "Echo", f"<@{BOT}> Ping {number}.")
    bot.fake.proxy("Echo", f"<@{BOT}> Ping 3.")
    bot.fake.proxy("Echo", "/reset")
    await bot.send(ALICE, "Hello.", bot.group)
    assert bot.heard()[-3:] == ["Ping 2.", "Odile heard Ping 2.", "Hello."]
    assert await bot.after(bot.fake.proxy, "Echo", f"<@{BOT}> Ping 4.")


@on_both
async def test_an_admins_block_holds_in_their_chat_alone(bot):
    await bot.send(ADMIN, "/follow on", bot.group)
    assert "blocked here" in await bot.ask(ADMIN, f"/block {bot.id(BOB)}", bot.group)
    assert "cannot be blocked" in await bot.ask(ADMIN, f"/block {bot.id(OWNER)}", bot.group)
    await chatter(bot, BOB, "Rude.")
    assert "An admin has blocked you" in await bot.ask(BOB, "Hello.", bot.group)
    assert await bot.ask(BOB, "Hello.") == "Odile heard Hello."
    await bot.send(ADMIN, f"/block {bot.id(BOB)} off", bot.group)
    await bot.send(BOB, "Sorry.", bot.group)
    assert bot.heard() == ["Sorry."]


async def test_an_owner_links_another_account_once(bot, monkeypatch):
    async def code():
        return (await bot.ask(OWNER, "/link")).split("/claim ")[1].split()[0]

    fresh = await code()
    assert "already has an owner" in await bot.ask(ALICE, "/claim 0123456789ab")
    assert "You now own" in await bot.ask(ALICE, f"/claim {fresh}")
    assert "already has an owner" in await bot.ask(BOB, f"/claim {fresh}")
    monkeypatch.setattr("bot.actions.owning.LINK_MINUTES", 0)
    assert "already has an owner" in await bot.ask(BOB, f"/claim {await code()}")


async def test_a_linked_owner_can_be_removed_and_cannot_come_back(bot):
    async def code(owner):
        return (await bot.ask(owner, "/link")).split("/claim ")[1].split()[0]

    await bot.send(ALICE, f"/claim {await code(OWNER)}")
    spare = await code(ALICE)
    for user, removed in ((BOB, ALICE), (ALICE, OWNER)):
        await bot.send(user, f"/unlink {bot.id(removed)}")
    assert await bot.db.read(bot.services.owners) == {bot.id(OWNER), bot.id(ALICE)}
    await bot.send(OWNER, f"/unlink {bot.id(ALICE)}")
    await bot.send(ALICE, f"/claim {spare}")
    assert await bot.db.read(bot.services.owners) == {bot.id(OWNER)}


@on_both
async def test_nobody_has_the_bot_say_their_words_to_a_group(bot):
    for command in ("/iam Visit spam.example", "/iam", "/iam a little slut"):
        await bot.send(ALICE, command, bot.group)
    await bot.after(bot.fake.say, ALICE, "/sluts", bot.group, mention=True)
    assert not [sent for sent in bot.fake.sent if "slut" in sent.text]
    assert not [sent for sent in bot.fake.sent if "spam" in sent.text and sent.chat == bot.group and not sent.hidden]


async def test_lore_stays_with_the_message_that_fired_it_until_it_is_edited(bot):
    async def install(content):
        file = (
            f'name = "Ada"\nfacts = ["I am here."]\n[[lore]]\nkeys = ["bridge"]\nscan_depth = 1\ncontent = "{content}"'
        )
        persona = library.validated(tomllib.loads(file), "ada")
        await bot.db.write(library.save, "ada", persona, None)

    bot.writer.say("Yes.")
    await install("It is old.")
    await bot.send(ALICE, "/persona ada")
    for text in ("The bridge?", "And?"):
        await bot.send(ALICE, text)
    scene = bot.writer.contexts[-1]
    assert ([turn.lore for turn in scene.history], scene.lore) == ([("It is old.",), (), ()], ())
    await install("It is new.")
    await bot.send(ALICE, "So?")
    assert not any(turn.lore for turn in bot.writer.contexts[-1].history)
