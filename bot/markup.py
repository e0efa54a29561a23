"""The markup of a character's words: `*italics*`, `**bold**` and code, with backslashes as in Markdown."""

import re

from engine.code_spans import CODE
from engine.text import closed

UNFINISHED = "\u00a0…"  # ends a reply that is still being written
_ACTIVE = re.compile(r"[\\*_~`|<]|^ *[#>]|\](?=\()|^-(?=#)", re.MULTILINE)


def inert(text: str) -> str:
    """Text that stays text among markup."""
    return _ACTIVE.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", text)


def without_escapes(text: str) -> str:
    return re.sub(rf"(?sm){CODE.pattern}|\\(?P<mark>[\\*_~`|<#>\]-])", lambda found: found["mark"] or found[0], text)


def unfinished(text: str) -> str:
    return closed(text) + UNFINISHED
