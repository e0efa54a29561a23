"""Finds a command's arguments in what was typed, where the platform has not asked for each apart."""

import re
from collections.abc import Callable

from bot.commands.command import Arguments, Command
from bot.messages import Incoming

LONGEST_OPTION = 100  # characters, of any but the first


def arguments_of(command: Command, message: Incoming, typed: str, is_persona: Callable[[str], bool]) -> Arguments:
    """Later options are taken off the end, unless they are part of a persona's name, as in "Agent 47"."""
    if not command.options:
        return Arguments(typed.strip())
    (first, *later), given = command.options, dict(message.options)
    text, _, body = typed.partition("\n") if command.opens_form else (typed, "", "")
    text = given.pop(first.name, text).strip()
    for option in reversed([one for one in later if not (one.offered and message.options)]):
        is_a_mark = option.pattern and not option.offered  # which no name has
        if first.completes == "persona" and not is_a_mark and is_persona(text):
            break
        last = re.compile(rf"(?<![^\s,])\[?({option.pattern or '|'.join(option.choices)})\]?\Z", re.IGNORECASE)
        if (found := last.search(text, max(0, len(text) - LONGEST_OPTION))) and (found.start() or not first.completes):
            given[option.name] = found[1].lower() if option.choices else found[1]
            text = text[: found.start()].rstrip().rstrip(",")
    return Arguments(text, {name: value.strip() for name, value in given.items()}, body.strip())
