"""A lore entry as plain lines, for editing in a chat."""

import re
from typing import Any

from pydantic import ValidationError

from bot.errors import UserError, explain
from bot.personas.lore.entry import LoreEntry, split_keys

KEY_FIELDS = ("keys", "secondary_keys")
FIELDS = (*KEY_FIELDS, "logic", "constant", "enabled", "case_sensitive", "scan_depth", "order")
_FIELD = re.compile(rf"\s*({'|'.join(FIELDS).replace('_', '[ _]')}|text)\s*:\s*(.*)", re.IGNORECASE)


def write_entry(entry: LoreEntry) -> str:
    lines = [f"{field.capitalize().replace('_', ' ')}: {_shown(getattr(entry, field))}" for field in FIELDS]
    return "\n".join([*lines, f"Text: {entry.content}"])


def read_entry(text: str, current: LoreEntry) -> LoreEntry:
    """Settings come first, and the rest is its text. What is left out is kept from `current`."""
    values: dict[str, Any] = current.model_dump()
    lines = text.strip().splitlines()
    while lines and (found := _FIELD.fullmatch(lines[0])):
        field, value = found[1].lower().replace(" ", "_"), found[2].strip()
        if field == "text":
            lines[0] = value
            break
        if value != _shown(values[field]):  # a key may itself hold a comma
            values[field] = split_keys(value) if field in KEY_FIELDS else value
        del lines[0]
    try:
        return LoreEntry.model_validate(values | ({"content": "\n".join(lines)} if lines else {}))
    except ValidationError as error:
        raise UserError(f"That is not a valid lore entry. {explain(error, LoreEntry)}") from None


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, tuple) else str(value)
