import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.api import Prose, Turn
from engine.reply.ending import well_ended
from engine.reply.own_part import own_part
from engine.scene import Scene
from engine.text import closed, open_marks, standalone_sentences, without_actions


def finish(raw, *, cut_off=False, quoted=True):
    """As for a small model, in a group."""
    scene = Scene("Ada", (), (Turn("Hi.", author="Sam"),), group=True, prose=Prose(role_play=quoted))
    return closed(well_ended(own_part(raw, scene, small=True, growing=False).text.strip(), cut_off=cut_off))


@pytest.mark.parametrize(
    ("raw", "reply"),
    [
        ("Thanks. That's what friends are for", "Thanks. That's what friends are for."),
        ("My week:\nMonday: springs.\nTuesday: wheels.", "My week:\nMonday: springs.\nTuesday: wheels."),
        ("Here.\n---\n## Tick\nIt ticks.", "Here.\nTick\nIt ticks."),
        ("[She smiles.] Hello there.", "[She smiles.] Hello there."),
        ("*She winds it. The spring gives and she", "*She winds it.*"),
        ('"It chimes. Come and hear the', '"It chimes."'),
        ("I opened the case because the", "I opened the case."),
        ("All wound. See you soon 🕰️", "All wound. See you soon 🕰️"),
        ("👍", "👍"),
        ("Ada: I mend clocks.\nUser: Really?\nAda: Yes.", "I mend clocks."),
        ("I mend clocks. Sam: Really?", "I mend clocks."),
        ("I mend clocks.\nSam says: good.", "I mend clocks."),
        ("I mend clocks.\nStranger7: Hello both!", "I mend clocks."),
        ("I mend clocks.\nAda: Old ones.", "I mend clocks.\nOld ones."),
        ("I mend clocks.\n[You: I hate boats.]", "I mend clocks."),
        ("I mend clocks.<|im_end|>", "I mend clocks."),
        ("Hello there,", "Hello there."),
        ("It was late. I had to make a...", "It was late."),
        ("Well, I wonder...", "Well, I wonder..."),
        ("See https://example.org/a?b=1", "See https://example.org/a?b=1"),
        ("Good one :catjam:", "Good one :catjam:"),
        ("Here:\n```\n# wind it\nwind()\n```", "Here:\n```\n# wind it\nwind()\n```"),
        ("Two things:\n1. Springs.\n2.", "Two things:\n1. Springs."),
        ("Tick goes one,\ntock goes two.\n\nNow they rest.", "Tick goes one,\ntock goes two.\n\nNow they rest."),
        ("Welcome! *bows*", "Welcome! *bows*"),
        ("I'll tell you: it ticks.", "I'll tell you: it ticks."),
        ('It is 6" wide, and 3 * 4 is 12.', 'It is 6" wide, and 3 * 4 is 12.'),
        ("User: hello", ""),
    ],
)
def test_a_reply_ends_cleanly_and_speaks_for_nobody_else(raw, reply):
    assert finish(raw) == reply


def test_a_sentence_that_ran_out_of_room_goes_and_so_do_quotes_around_plain_chat():
    assert finish("It ticks. It also strikes every", cut_off=True) == "It ticks."
    assert finish('"It ticks."', quoted=False) == "It ticks."


@given(st.text('ab *".\n', max_size=30))
def test_finishing_never_fails_on_odd_marks(raw):
    assert finish(raw).count("a") <= raw.count("a")


def test_a_sentence_keeps_the_marks_that_it_stands_within():
    text = '*She nods. Her eyes widen.* "Hello. Sit **down**."'
    assert standalone_sentences(text) == ["*She nods.*", "*Her eyes widen.*", '"Hello."', '"Sit **down**."']
    assert (open_marks(text), without_actions(text)) == ([], '"Hello. Sit **down**."')
    assert without_actions("I *love* clocks. *sighs*") == "I *love* clocks."
