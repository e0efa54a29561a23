"""Cuts a long text into messages. Lengths are in UTF-16 units, the strictest count of either platform."""

import regex

from engine.code_spans import fence_closed, open_fence
from engine.text import open_marks

MARKUP_ROOM = 32
_BREAKS = ("\n\n", "\n", ". ", " ")


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def split_message(text: str, limit: int, *, has_markup: bool = False) -> list[str]:
    """Only white space at the cuts is lost, and no part is empty. Markup that is cut is closed, and opened again."""
    parts, text = [], text.strip()
    while text:
        head = _head(text, limit)
        mends = has_markup and len(head) < len(text) and limit > 4 * MARKUP_ROOM
        head = _head(text, limit - MARKUP_ROOM) if mends else head
        cut = len(head) if len(head) == len(text) else _best_cut(text, len(head))
        part, text = _mended(text[:cut].rstrip(), text[cut:]) if mends else (text[:cut].rstrip(), text[cut:].lstrip())
        parts.append(part)
    return parts


def _mended(part: str, rest: str) -> tuple[str, str]:
    if 0 < len(fence := open_fence(part)) < MARKUP_ROOM:
        closing = fence_closed(part)[len(part) :].strip()
        is_over = rest.lstrip().startswith(closing)
        return fence_closed(part), rest.lstrip().removeprefix(closing).lstrip() if is_over else f"{fence}\n{rest}"
    marks = [mark for mark in open_marks(part) if mark[0] in "*|" and mark in rest]
    return part + "".join(reversed(marks)), "".join(marks) + rest.lstrip()


def _head(text: str, limit: int) -> str:
    return text[:limit].encode("utf-16-le")[: 2 * limit].decode("utf-16-le", errors="ignore")


def _best_cut(text: str, most: int) -> int:
    for mark in _BREAKS:
        if (found := text.rfind(mark, most // 2, most)) > 0:
            return found + len(mark)
    # Between two characters as people see them, so that an emoji or an accent stays whole.
    starts = [match.start() for match in regex.finditer(r"\X", text[: most + 1])]
    return starts[-1] or most
