"""Tells a reasoning model's thoughts from what it says. A tag within code is only text."""

import re
from dataclasses import dataclass

from engine.code_spans import masked

_TAGS = "think|thinking|thought|reasoning|seed:think"
# A server that drops gpt-oss's control tokens leaves "analysis" and "assistantfinal".
_OPENS = rf"<(?:{_TAGS})>|\[THINK\]|<\|channel\|?>|<\|start\|>|◁think▷|\Aanalysis(?=[A-Z])"
_CLOSES = re.compile(rf"</(?:{_TAGS})>|\[/THINK\]|final<\|message\|>|assistantfinal|<channel\|>|◁/think▷")
_SPOKEN_OF = rf"(?<=[a-z,] )</?(?:{_TAGS})>(?: [a-z]|[.,])"  # in mid-sentence, like any word
_EITHER = re.compile(rf"(?!{_SPOKEN_OF})(?:(?P<opens>{_OPENS})|{_CLOSES.pattern})")


@dataclass(frozen=True)
class Sorted:
    spoken: str
    thought: bool = False
    closed: bool = False  # some thought has ended
    unopened: bool = False  # as when the template opens the thought, so that only its end is written


def sort_out(raw: str, *, ended: bool) -> Sorted:
    spoken, thought, closed, unopened = "", False, False, False
    while tag := _EITHER.search(raw) and _EITHER.search(masked(raw, growing=not ended)):
        thought = True
        if not tag["opens"]:
            spoken, raw, closed, unopened = "", raw[tag.end() :], True, unopened or not closed
        elif end := _CLOSES.search(raw, tag.end()):
            spoken, raw, closed = spoken + raw[: tag.start()], raw[end.end() :], True
        else:
            raw = raw[: tag.start()]
    return Sorted(spoken + raw, thought, closed, unopened)
