"""One entry of a lorebook."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from bot.errors import UserError
from bot.personas.fields import Line, Lines, Part, ProseText, lower

MAX_ENTRIES = 10_000
MAX_ENTRY_CHARACTERS = 100_000
MAX_KEYS = 100_000
SCAN_DEPTH, ORDER = 2, 100  # SillyTavern's defaults

Logic = Literal["and_any", "not_all", "not_any", "and_all"]  # in the order that SillyTavern numbers them
# A comma parts keys, unless it is inside a macro or a regular expression.
_KEY = re.compile(
    r"/[^/\n]{1,1000}/[gimsuy]*(?=\s*(?:,|$))|(?:\{\{[^{}]{0,200}\}\}|[^,，\s])(?:\{\{[^{}]{0,200}\}\}|[^,，\n])*",
    re.MULTILINE,
)


def split_keys(keys: str) -> list[str]:
    return _KEY.findall(keys)


def _as_list(value: Any) -> Any:
    return split_keys(value) if isinstance(value, str) else value


Keys = Annotated[Lines, BeforeValidator(_as_list)]


class LoreEntry(Part):
    content: ProseText  # with its decorators
    name: Line = ""
    keys: Keys = ()
    secondary_keys: Keys = ()
    logic: Annotated[Logic, BeforeValidator(lower)] = "and_any"  # of the secondary keys
    constant: bool = False
    enabled: bool = True
    case_sensitive: bool = False
    whole_words: bool = True
    scan_depth: Annotated[int, Field(ge=0)] = SCAN_DEPTH
    order: int = ORDER
    priority: int | None = None  # under a budget, in place of the order
    recursive: bool = False  # other entries' text can fire it
    cues_others: bool = True
    card_entry: Annotated[int, Field(ge=0)] = 0  # its number in the persona's card, whose other keys an export keeps


def check_size(entries: Sequence[LoreEntry], source: str) -> None:
    """For what comes in. What is stored already opens whatever its size."""
    if len(entries) > MAX_ENTRIES or sum(len(one.keys) + len(one.secondary_keys) for one in entries) > MAX_KEYS:
        raise UserError(f"{source} has more than {MAX_ENTRIES:,} lore entries or {MAX_KEYS:,} keys. Split its lore.")
    for number, entry in enumerate(entries, start=1):
        if len(entry.content) > MAX_ENTRY_CHARACTERS:
            raise UserError(
                f"Lore entry {number} of {source} is longer than {MAX_ENTRY_CHARACTERS:,} characters. Split it."
            )
