"""Finds the character's own part in what a model wrote, while it is still being written."""

import re
from dataclasses import dataclass

from engine.api import Change
from engine.code_spans import masked, replace_outside_code
from engine.scene import Scene

_CONTROL = r"<\|[^\s<>]{1,40}>|</?(?:(?:start|end)_of_(?:turn|text)|im_(?:start|end)|tool_call)>|\[/?INST\]"
_DEBRIS = rf"{_CONTROL}|\[(?:About your world|Earlier in this chat|Keep to what you know|Your reply so far)"
# A small model also goes on with lines like those of its prompt.
_SMALL_DEBRIS = (
    rf"{_DEBRIS}|<\||</?s>|\[(?:You|Known|Wrong|Keep to|Reply|Note|Write)|^\((?:Note|OOC)\b"
    r"|\b(?:About you|Manner|your persona):|Stay in character"
)
# In a group, a line that opens like the turn of someone whom it made up. After a colon, such lines are a list.
_ANY_SPEAKER = re.compile(r"\n(?!(?:Note|Tip|PS|Answer|Title|Moral)\b)[A-Z][\w']{1,31}(?: says)?: +\S")
_DECORATION = r"(?m)^(?:#{1,6} |-{3,}\n)"


@dataclass(frozen=True)
class OwnPart:
    text: str  # what follows `Scene.begun`
    changes: tuple[Change, ...] = ()
    is_all: bool = False  # the model has gone on to something else


def own_part(raw: str, scene: Scene, *, small: bool, growing: bool) -> OwnPart:
    name = rf"(?-i:[A-Z]\w+\.? )?{re.escape(scene.name)}|assistant" if small else re.escape(scene.name)
    label = rf"(?:\*\*)?(?:{name})(?:\*\*)? ?:(?:\*\*(?= ))?"
    text = re.sub(rf"(?i)\A(\s*)(?:(?:{_CONTROL})(?:assistant)?\s*)*(?:{label}\s*)?", r"\1", raw.replace("\ufffd", ""))
    changes: list[Change] = ["debris"] * (text != raw)
    if small and text != (text := _tidied(text, label, scene)):
        changes.append("tidied")
    whole, start = masked(scene.begun + text, growing=growing), len(scene.begun)
    debris = re.compile(_SMALL_DEBRIS if small else _DEBRIS, re.MULTILINE).search(whole, start)
    found: list[tuple[re.Match[str] | None, Change]] = [
        (debris, "debris"),
        (_turn_of_another(whole, start, scene, small), "strayed"),
        (_ANY_SPEAKER.search(re.split(r":\**\n", whole)[0], start) if small and scene.group else None, "strayed"),
    ]
    if not (cuts := [(one.start() - start, why) for one, why in found if one]):
        return OwnPart(text.rstrip(), tuple(changes))
    end, why = min(cuts)
    return OwnPart(text[:end].rstrip(), (*changes, why), is_all=True)


def _tidied(text: str, label: str, scene: Scene) -> str:
    """Without its name before each line, headings, and quotes around plain chat."""
    text = replace_outside_code(rf"(?im)^{label} *", "", replace_outside_code(_DECORATION, "", text))
    is_quoted = not (scene.prose.role_play or scene.begun) and text.lstrip().startswith('"')
    return text.replace('"', "", 2) if is_quoted else text


def _turn_of_another(text: str, start: int, scene: Scene, small: bool) -> re.Match[str] | None:
    """A member's or a castmate's. "Sam: 3" is a score, and such lines straight after a colon are a list."""
    others = {turn.author for turn in scene.history if not turn.own}.union(scene.castmates) - {scene.name}
    named = sorted(one for one in others if one and one.lower() in text.lower())  # or each chat compiles a pattern
    labels = "|".join(map(re.escape, ("user", "you", *named, *("human", "assistant", "system") * small)))
    if small:
        turn = rf"(?:^|(?<=[.!?*\"] ))[* ]*(?:{labels})(?: says)?\** ?:|^(?:{labels})\n"
        return re.compile(turn, re.IGNORECASE | re.MULTILINE).search(text, start)
    line = rf"^ ?(?:\*\*)?(?:{labels})(?:\*\*)?:(?:\*\*)?\s+"
    turn = rf"(?P<list>\w:\**\n+{line}.*(?:\n.+)*)|{line}(?:[^\d\s]|\d[^\n.!?]*[a-z][.!?])"
    found = re.compile(turn, re.IGNORECASE | re.MULTILINE).finditer(text, start)
    return next((one for one in found if not one["list"]), None)
