"""`{{char}}`, `{{user}}` and their kin. This is plain replacement: nothing in a persona is ever evaluated."""

import re
from collections.abc import Iterator
from random import Random

from bot.personas.clock import MACROS

USER = "{{user}}"
ORIGINAL = "{{original}}"
MAX_NESTING = 8
MAX_DICE = 100

_CHARACTER = re.compile(r"\{\{ *(?:char|bot) *\}\}|<(?:bot|char)>", re.IGNORECASE)
_MARK = re.compile(r"(\{\{(?!\{)|\}\}|<(?:bot|char|user|start)>)", re.IGNORECASE)
_DICE = re.compile(r"(?:(\d{0,9})d)?([1-9]\d{0,8}) *([+-]\d{1,9})?", re.IGNORECASE)
_COMMENTS = ("//", "comment", "hidden_key")
_KNOWN = (
    "char",
    "bot",
    "user",
    "original",
    "random",
    "pick",
    "roll",
    "reverse",
    "newline",
    "trim",
    *_COMMENTS,
    *MACROS,
)
_WORD = re.compile(r"\s*(//|[^\s:]*)\s*(?:::?)?(.*)", re.DOTALL)


def fill_placeholders(text: str, name: str, *, original: str = "", turn: str = "") -> str:
    """Leaves only `{{user}}` and the clock's. A choice is the same each time, unless it is drawn for one `turn`."""
    levels: list[list[str]] = [[]]
    for position, part in enumerate(_MARK.split(text)):
        if position % 2 and part.startswith("<"):
            levels[-1].append(_value(part[1:-1], name, original, turn))
        elif part == "{{" and len(levels) <= MAX_NESTING:
            levels.append([])
        elif part == "}}" and len(levels) > 1:
            macro = "".join(levels.pop())
            levels[-1].append(_value(macro, name, original, turn and f"{turn} {position}"))
        else:
            levels[-1].append(part)
    return "{{".join(map("".join, levels))


def with_nickname(text: str, nickname: str) -> str:
    return _CHARACTER.sub(lambda _: nickname, text) if nickname else text


def for_anyone(prose: str, name: str, *, turn: str = "") -> str:
    """Prose that names no user, so that all of a persona's chats can share its prompt."""
    filled = fill_placeholders(prose, name, original=ORIGINAL, turn=turn)
    return re.sub(rf"(?m)^{re.escape(USER)}(?= ?:)", "User", filled).replace(USER, "the user").strip()


def unknown_macros(text: str) -> Iterator[str]:
    """The names of those that are left out."""
    return (word for word in map(str.lower, re.findall(r"\{\{ *(\w{1,30})", text)) if word not in _KNOWN)


def _value(macro: str, name: str, original: str, turn: str) -> str:
    parts = _WORD.match(macro)
    assert parts, "it matches any text"
    word, argument = parts[1].lower(), parts[2]
    if word in ("random", "pick"):
        choices = argument.split("::") if "::" in argument else re.split(r"(?<!\\),", argument)
        # What lasts takes the first, since the prose must go on agreeing with the facts that were read from it.
        chosen = Random(turn).choice(choices) if turn and word == "random" else choices[0]
        return chosen.strip().replace("\\,", ",")
    if word == "roll" and (dice := _DICE.fullmatch(argument.strip())):
        chance, count = Random(f"{turn} {name} {argument}"), min(int(dice[1] or 1), MAX_DICE)
        return str(sum(chance.choices(range(1, int(dice[2]) + 1), k=count)) + int(dice[3] or 0))
    if word in MACROS:
        return f"{{{{{word}}}}}"
    if word == "reverse":
        return USER.join(part[::-1] for part in reversed(argument.split(USER)))
    return {"char": name, "bot": name, "user": USER, "original": original, "newline": "\n"}.get(word, "")
