"""What changed between two versions of a persona."""

from collections.abc import Iterator
from typing import Any

from bot.personas.lore.entry import LoreEntry
from bot.personas.lore.outline import write_entry
from bot.personas.model import Persona

UNSEEN = ("read_facts", "card")
SHOWN_LINES = 200  # of each field

Change = tuple[str, str]  # "-" or "+", and a line


def differences(old: Persona, new: Persona) -> dict[str, list[Change]]:
    """By field. Lines that both have are left out."""
    pairs = ((field, value, getattr(new, field)) for field, value in old if field not in UNSEEN)
    return {field.replace("_", " "): _changes(before, after) for field, before, after in pairs if before != after}


def _changes(before: Any, after: Any) -> list[Change]:
    old, new = dict.fromkeys(_lines(before)), dict.fromkeys(_lines(after))
    found = [*(("-", line) for line in old if line not in new), *(("+", line) for line in new if line not in old)]
    more = [("", f"And {len(found) - SHOWN_LINES:,} more.")] * (len(found) > SHOWN_LINES)
    return [*found[:SHOWN_LINES], *more] or [("", "Only the order or a detail differs.")]


def _lines(value: Any) -> Iterator[str]:
    for part in value if isinstance(value, tuple) else str(value).splitlines():
        if part:
            yield write_entry(part) if isinstance(part, LoreEntry) else part
