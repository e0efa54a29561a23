from typing import get_args

from bot.chat.explaining import CHANGES
from engine.api import Change, FaultKind
from engine.prompt.layouts import ADVICE


def test_every_change_has_words_for_why_and_every_fault_for_the_model():
    changes = {name for kinds in get_args(Change) for name in get_args(kinds)}
    assert changes - set(CHANGES) == {"refusal"}  # which ends the turn
    assert set(get_args(FaultKind)) - set(ADVICE) == {"refusal", "silence"}
