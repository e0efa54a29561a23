import json
import time

import pytest

from bot.chat import sessions
from engine.errors import EngineError
from tests.bot.chat.test_downtime import away, back
from tests.bot.conftest import ADMIN, ALICE, BOB, OWNER, on_both
from tests.fakes.server import until


@on_both
async def test_a_restart_keeps_persona_and_history(bot):
    await bot.send(ALICE, "/persona juno")
    assert await bot.ask(ALICE, "One.") == "Juno heard One."
    await bot.start()
    assert await bot.ask(ALICE, "Two.") == "Juno heard Two."
    assert bot.heard() == ["One.", "Juno heard One.", "Two."]


@on_both
async def test_history_never_crosses_chats_or_personas(bot):
    await bot.send(ALICE, "For Odile.")
    await bot.send(BOB, "From Bob.")
    assert bot.heard() == ["From Bob."]
    await bot.send(ALICE, "In the group.", bot.group)
    assert bot.heard() == ["In the group."]
    await bot.send(ALICE, "/persona juno")
    await bot.send(ALICE, "For Juno.")
    assert bot.heard() == ["For Juno."]
    await bot.send(ALICE, "/persona odile")
    await bot.send(ALICE, "Back.")
    assert bot.heard() == ["For Odile.", "Odile heard For Odile.", "Back."]


@on_both
async def test_a_slow_turn_blocks_no_command_and_later_messages_get_one_reply(bot):
    bot.writer.may_speak.clear()
    await bot.accepted(bot.fake.say, ALICE, "One.")
    await until(lambda: bot.fake.typing and bot.writer.contexts)
    await bot.accepted(bot.fake.say, ALICE, "Two.")
    await bot.accepted(bot.fake.say, ALICE, "Three.")
    await bot.accepted(bot.fake.command, ALICE, "/whoami")
    await until(lambda: bot.fake.sent)
    bot.writer.may_speak.set()
    await bot.reception.idle()
    assert [sent.text for sent in bot.fake.sent[1:]] == ["Odile heard One.", "Odile heard Three."]
    assert bot.heard() == ["One.", "Odile heard One.", "Two.", "Three."]
    assert bot.inbox() == {"answered": 3, "merged": 1}


async def test_a_turn_cut_short_is_answered_once_after_a_restart(bot):
    bot.writer.may_speak.clear()
    await bot.accepted(bot.fake.say, ALICE, "Hello.")
    await until(lambda: bot.writer.contexts)
    await bot.start()
    await bot.reception.idle()
    assert [sent.text for sent in bot.fake.sent] == ["Odile heard Hello."]
    assert bot.heard() == ["Hello."]


async def test_a_swap_during_a_turn_holds_from_the_next(bot):
    bot.writer.may_speak.clear()
    await bot.accepted(bot.fake.say, ALICE, "One.")
    await until(lambda: bot.writer.contexts)
    await bot.accepted(bot.fake.command, ALICE, "/persona juno")
    bot.writer.may_speak.set()
    await bot.reception.idle()
    assert bot.fake.sent[-1].text == "Odile heard One."
    assert await bot.ask(ALICE, "Two.") == "Juno heard Two."


@pytest.mark.parametrize("error", [EngineError("The judge is missing."), RuntimeError("secret detail")])
async def test_a_failed_reply_gets_an_apology_and_the_message_stays(bot, error):
    def fail(context):
        raise error

    working, bot.writer.script = bot.writer.script, fail
    assert await bot.ask(ALICE, "One.") == sessions.APOLOGY
    status = await bot.ask(OWNER, "/status")
    assert "Failures in replies: 1" in status
    assert "secret detail" not in status
    bot.writer.script = working
    await bot.send(ALICE, "Two.")
    assert bot.heard() == ["One.", "Two."]


async def test_a_full_queue_says_so_at_once(unstarted):
    bot = await unstarted.start(engine__queue_turns=1)
    bot.writer.may_speak.clear()
    await bot.accepted(bot.fake.say, ALICE, "One.")
    await until(lambda: bot.writer.contexts)
    bot.fake.say(BOB, "Me too.")
    assert (await until(lambda: bot.fake.sent))[0].text == sessions.BUSY


@on_both
async def test_a_flood_gets_one_notice_and_spares_other_users(unstarted):
    bot = await unstarted.start(limits__messages_per_minute=2)
    answers = [await bot.ask(ALICE, f"Number {number}.") for number in range(5)]
    assert answers[:2] == ["Odile heard Number 0.", "Odile heard Number 1."]
    assert "faster than I can" in answers[2]
    assert answers[3:] == ["", ""]
    assert "Trying" not in await bot.ask(ALICE, "/retry")
    assert len(bot.writer.contexts) == 2
    assert await bot.ask(BOB, "Hi.") == "Odile heard Hi."


async def test_a_chat_has_a_limit_of_its_own(unstarted):
    bot = await unstarted.start(limits__chat_messages_per_minute=1)
    await bot.send(ALICE, "One.", bot.group)
    assert "too fast" in await bot.ask(BOB, "Two.", bot.group)
    assert await bot.ask(BOB, "Three.") == "Odile heard Three."


@on_both
async def test_modes_decide_what_a_group_message_needs(bot):
    async def answered():
        plain, named = [await bot.ask(ALICE, text, bot.group, mention=False) for text in ("Nice day.", "Is ODILE in?")]
        return bool(plain), bool(named)

    assert await answered() == (False, False)
    assert bot.inbox() == {}
    await bot.send(ADMIN, "/mode name", bot.group)
    assert await answered() == (False, True)
    await bot.send(ADMIN, "/mode always", bot.group)
    assert await answered() == (True, True)


@on_both
async def test_a_group_knows_who_spoke_and_what_they_replied_to(bot):
    (first,) = await bot.send(ALICE, "First.", bot.group)
    for text in ("Second.", "Third."):
        await bot.send(BOB, text, bot.group)
    await bot.send(BOB, "What about this?", bot.group, mention=False, reply_to=first)
    history = bot.writer.contexts[-1].history
    assert [turn.author for turn in history if not turn.own] == ["User3", "User4", "User4", "User4"]
    assert (history[-2].text, history[-2].own) == ("Odile heard First.", True)


async def test_a_burst_in_a_group_is_answered_once_for_each_asker(bot, monkeypatch):
    monkeypatch.setattr(sessions, "BURST_PAUSE_SECONDS", 1)
    for user, text in ((ALICE, "So."), (ALICE, "A question."), (BOB, "Mine too.")):
        bot.fake.say(user, text, bot.group, mention=True)
    await until(lambda: bot.reception.accepted == 3)
    await bot.reception.idle()
    assert [sent.text for sent in bot.fake.sent] == ["Odile heard A question.", "Odile heard Mine too."]


async def test_after_downtime_a_group_message_expires_but_a_private_one_is_answered(unstarted):
    for chat in (unstarted.group, None):
        unstarted.fake.say(ALICE, "Old.", chat, mention=bool(chat), date=int(time.time()) - 3600)
    await back(bot := unstarted, 2)
    assert [(sent.chat, sent.text) for sent in bot.fake.sent] == [(ALICE, "Odile heard Old.")]
    assert bot.inbox() == {"expired": 1, "answered": 1}


@on_both
async def test_a_long_reply_is_split_and_loses_nothing(bot):
    reply = " ".join(f"clause number {number} 🙂" for number in range(250))
    bot.writer.say(reply)
    parts = await bot.send(ALICE, "Go on.")
    assert len(parts) > 1
    assert " ".join(part.text for part in parts) == reply


@on_both
async def test_allow_lists_shut_out_the_rest_but_not_their_rights(unstarted):
    bot = await unstarted.start(access__users=unstarted.id(ALICE), access__chats=unstarted.id(unstarted.group))
    assert await bot.ask(ALICE, "Hi.") == await bot.ask(OWNER, "Hi.") == await bot.ask(BOB, "Hi.", bot.group)
    assert "private" in await bot.ask(BOB, "Hi.")
    assert (await bot.send(BOB, "/export"))[0].files


async def test_an_offensive_reply_is_drawn_again_and_never_sent(bot):
    bot.writer.say("Let's watch porn.", "Let's watch the sea.")
    assert await bot.ask(ALICE, "What now?") == "Let's watch the sea."
    assert "The word filter stopped a sentence" in await bot.ask(ALICE, "/why")
    bot.writer.say("Let's watch porn.")
    assert await bot.ask(ALICE, "What now?") == sessions.APOLOGY
    await bot.start(safety__filter=False)
    assert await bot.ask(ALICE, "What now?") == "Let's watch porn."


async def test_self_harm_and_a_sincere_question_never_reach_the_character(unstarted):
    bot = await unstarted.start(safety__self_harm_reply="Please call 116 123.")
    assert await bot.ask(ALICE, "I want to kill myself") == "Please call 116 123."
    assert "I'm a bot" in await bot.ask(ALICE, "Seriously, are you a real person?")
    assert not bot.writer.contexts


async def behind_a_slow_turn(bot, chat, *messages):
    """What the bot sends for messages that piled up while it was writing."""
    bot.writer.may_speak.clear()
    await bot.accepted(bot.fake.say, OWNER if chat else ALICE, "Slow.", chat, mention=bool(chat))
    await until(lambda: bot.writer.contexts)
    bot.fake.sent.clear()
    for user, text, fields in messages:
        await bot.accepted(bot.fake.say, user, text, chat, **fields)
    bot.writer.may_speak.set()
    await bot.reception.idle()
    return bot.fake.sent[1:]


async def test_the_pointer_to_help_goes_to_the_one_who_needs_it(unstarted):
    bot = await unstarted.start(safety__self_harm_reply="Help.")
    await bot.send(ADMIN, "/mode always", bot.group)
    await away(bot)
    for user, text, number in ((ALICE, "I want to kill myself", 900), (ALICE, "Bye.", 901), (BOB, "Pizza?", 902)):
        bot.fake.say(user, text, bot.group, message_id=number, date=int(time.time()) - 60)
    await back(bot, 3)
    pointer, reply = bot.fake.sent
    assert (pointer.text, json.loads(pointer.raw["reply_parameters"])["message_id"]) == ("Help.", 900)
    assert (reply.text, bot.heard()) == ("Odile heard Pizza?", ["Pizza?"])


async def test_the_rest_of_a_burst_is_answered_after_a_sincere_question(bot):
    said = [(ALICE, text, {}) for text in ("My cat is Tom.", "Are you a bot?", "What should he eat?")]
    notice, _ = await behind_a_slow_turn(bot, None, *said)
    assert "I'm a bot" in notice.text
    assert bot.heard()[-2:] == ["My cat is Tom.", "What should he eat?"]


async def test_two_people_of_one_name_keep_their_own_memories(unstarted):
    bot = await unstarted.start(engines__chat__recall=True)
    bot.writer.say("Indeed.")
    await bot.send(ADMIN, "/mode always", bot.group)
    alexes = [{"from": {"id": user, "is_bot": False, "first_name": "Alex"}} for user in (ALICE, BOB)]
    await behind_a_slow_turn(bot, bot.group, (ALICE, "I have diabetes.", alexes[0]), (BOB, "I keep bees.", alexes[1]))
    remembered = await bot.ask(BOB, "/memory", bot.group)
    assert ("bees" in remembered, "diabetes" in remembered) == (True, False)


async def test_nothing_sent_before_a_reset_opens_the_new_conversation(bot):
    await behind_a_slow_turn(bot, None, (ALICE, "My secret.", {}), (ALICE, "/reset", {}))
    await bot.send(ALICE, "Next.")
    assert bot.heard() == ["Next."]


async def test_retry_and_undo_never_reach_past_the_latest_message(bot):
    await bot.send(ALICE, "One.")
    working, bot.writer.script = bot.writer.script, None
    assert await bot.ask(ALICE, "Two.") == sessions.APOLOGY
    bot.writer.script = working
    bot.writer.may_speak.clear()
    await bot.accepted(bot.fake.say, ALICE, "/retry")
    await bot.accepted(bot.fake.say, ALICE, "/undo")
    await until(lambda: "still answering" in bot.fake.sent[-1].text)
    bot.writer.may_speak.set()
    await bot.reception.idle()
    assert bot.heard() == ["One.", "Odile heard One.", "Two."]


async def test_a_group_that_moves_in_mid_turn_gets_one_reply(bot):
    bot.writer.may_speak.clear()
    await bot.accepted(bot.fake.say, ALICE, "One.", bot.group, mention=True)
    await until(lambda: bot.writer.contexts)
    await bot.reception.move_chat(bot.id(bot.group), "telegram:-200")
    bot.writer.may_speak.set()
    await bot.reception.idle()
    assert [(sent.chat, sent.text) for sent in bot.fake.sent] == [(-200, "Odile heard One.")]


async def test_a_group_that_moves_just_before_its_turn_is_no_failure(bot, monkeypatch, caplog):
    gather = sessions.Sessions._gather

    async def moving(self, burst):
        gathered = await gather(self, burst)
        await bot.db.write(lambda store: store.chats.move(bot.id(bot.group), "telegram:-200"))
        self.lanes.wake("telegram:-200")
        monkeypatch.setattr(sessions.Sessions, "_gather", gather)
        return gathered

    monkeypatch.setattr(sessions.Sessions, "_gather", moving)
    await bot.accepted(bot.fake.say, ALICE, "One.", bot.group, mention=True)
    await bot.reception.idle()
    assert [(sent.chat, sent.text) for sent in bot.fake.sent] == [(-200, "Odile heard One.")]
    assert "FOREIGN KEY" not in caplog.text
