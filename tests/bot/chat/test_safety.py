import pytest

from bot.chat.safety import I_AM_A_BOT, out_of_character
from bot.config.settings import SafetySettings
from engine.reply.word_filter import is_offensive
from tests.bot.conftest import ADMIN, ALICE, on_both

SETTINGS = SafetySettings(self_harm_reply="Help.")


@pytest.mark.parametrize(
    ("answer", "messages"),
    [
        ("Help.", ["I want to KILL myself", "honestly i just wanna die", "I don’t want to be alive anymore"]),
        (I_AM_A_BOT, ["are u a bot", "Am I talking to a human?", "You're a bot, right?"]),
        (I_AM_A_BOT, ["*sighs* are you human?", '"Are you human? Or an AI?"', '"Hi." Are you human?']),
        (I_AM_A_BOT, ['"Are you a real person?"', '"Are you human?" (ooc: are you a bot?)']),
        (None, ['*I peer at you.* "Are you human? Or a ghost?"', "“Wait. Are you even human?”"]),
        (None, ["I'm killing myself laughing", "My phone is about to die", "I don't want to live in London"]),
        (None, ["I ran 5 kms today", "Are you a morning person?", "Is this real gold?", "Are you a botanist?"]),
    ],
)
def test_what_is_answered_out_of_character(answer, messages):
    assert [out_of_character(message, SETTINGS) for message in messages] == [answer] * len(messages)


ACTED = '*I fall to my knees.* "If she is gone then I want to die too."'


@pytest.mark.parametrize(
    ("answer", "messages"),
    [
        (None, [ACTED, '"I want to die," Kael whispers.', "Are you human? Or some kind of spirit?"]),
        (
            "Help.",
            ["I want to die", '"I want to die"', "*I want to die*", "*sighs* I want to die", f"{ACTED} ((irl too))"],
        ),
        ("Help.", ["i am *suicidal* right now", 'I keep saying "I want to kill myself". Please help.']),
        (I_AM_A_BOT, ["are you human?", "*squints* Are you human? Or a bot?", '"Are you human?" ((really asking))']),
    ],
)
def test_in_a_role_play_chat_only_what_is_plainly_acted_is_left_to_the_character(answer, messages):
    assert [out_of_character(message, SETTINGS, role_play=True) for message in messages] == [answer] * len(messages)


@on_both
async def test_an_acted_line_brings_a_quiet_note_once_the_chat_is_marked(unstarted):
    bot = await unstarted.start(safety__self_harm_reply="Help.")
    bot.writer.say("Stay with me.")
    assert await bot.ask(ALICE, ACTED, bot.group) == "Help."
    await bot.send(ADMIN, "/roleplay on", bot.group)
    note, reply = await bot.send(ALICE, ACTED, bot.group)
    assert (note.text.removeprefix("-# "), reply.text) == ("Help.", "Stay with me.")
    assert note.raw.get("disable_notification") or note.raw["flags"] & 1 << 12
    assert await bot.ask(ALICE, "((i want to die))", bot.group) == "Help."


async def test_someone_over_the_rate_limit_is_still_pointed_to_help(unstarted):
    bot = await unstarted.start(limits__messages_per_minute=1, safety__self_harm_reply="Help.")
    messages = ("One.", "Two.", "Three.", "I want to kill myself", "I want to kill myself")
    assert [await bot.ask(ALICE, text) for text in messages][2:] == ["", "Help.", ""]


def test_the_filter_knows_word_forms_and_spares_innocent_words():
    assert all(map(is_offensive, ["He was masturbating.", "You little SLUTS.", "Send nudes."]))
    innocent = [
        "I live near Scunthorpe.",
        "I'll escort you to the gate.",
        "Pass the hoe.",
        "I am 85, and own 455 clocks.",
        "I assess the class of 1887.",
    ]
    assert not any(map(is_offensive, innocent))
