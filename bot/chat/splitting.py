"""Cuts a long text into messages. Lengths are in UTF-16 units, the strictest count of either platform."""

import regex

from engine.code_spans import fence_closed, open_fence

FENCE_ROOM = 32
_BREAKS = ("\n\n", "\n", ". ", " ")


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def split_message(text: str, limit: int) -> list[str]:
    """Only white space at the cuts is lost, and no part is empty. Code that is cut stays code in each part."""
    parts = []
    text = text.strip()
    while text:
        head = _head(text, limit)
        if len(head) < len(text) and open_fence(head) and limit > 4 * FENCE_ROOM:
            head = _head(text, limit - FENCE_ROOM)
        cut = len(head) if len(head) == len(text) else _best_cut(text, len(head))
        part, text = text[:cut].rstrip(), text[cut:]
        fence = open_fence(part) if text.strip() else ""
        if 0 < len(fence) < min(FENCE_ROOM, cut // 2) and utf16_length(fence_closed(part)) <= limit:
            parts.append(fence_closed(part))
            text = f"{fence}\n{text}"
        else:
            parts.append(part)
            text = text.lstrip()
    return parts


def _head(text: str, limit: int) -> str:
    return text[:limit].encode("utf-16-le")[: 2 * limit].decode("utf-16-le", errors="ignore")


def _best_cut(text: str, most: int) -> int:
    for mark in _BREAKS:
        if (found := text.rfind(mark, most // 2, most)) > 0:
            return found + len(mark)
    # Between two characters as people see them, so that an emoji or an accent stays whole.
    starts = [match.start() for match in regex.finditer(r"\X", text[: most + 1])]
    return starts[-1] or most
