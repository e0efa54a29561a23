"""A card's `character_book` and SillyTavern's World Info, to and from lore entries. Other apps' books are read too."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from bot.errors import UserError
from bot.personas.cards.values import flag, listed, number, table, text
from bot.personas.lore.entry import MAX_ENTRIES, ORDER, SCAN_DEPTH, Logic, LoreEntry, split_keys
from bot.personas.lore.keys import SLASHED
from bot.personas.placeholders import with_nickname

LOGICS: tuple[Logic, ...] = get_args(Logic)
IGNORED_SETTINGS = ("group", "sticky", "cooldown", "delay")
# Other apps' names for an entry's fields.
AGNAI = {"entry": "content", "keywords": "keys", "weight": "insertion_order", "secondaryKeys": "secondary_keys"}
NOVELAI = {"text": "content", "displayName": "name", "forceActivation": "constant"}
RISU = {"secondkey": "keysecondary", "insertorder": "order", "alwaysActive": "constant"}


def book_in(document: Any) -> dict[str, Any] | None:
    """The lorebook, if that is all that the file is."""
    document = table(document)
    book = table(document.get("data")) or document
    if document.get("type") == "risu" and isinstance(document.get("data"), list):
        return {"entries": [_renamed(one, RISU) for one in document["data"] if table(one).get("mode") != "folder"]}
    if not isinstance(book.get("entries"), dict | list) or "first_mes" in book:
        return None
    names = NOVELAI if "lorebookVersion" in book else AGNAI if book.get("kind") == "memory" else None
    return book | {"entries": [_renamed(one, names) for one in _raw_entries(book)]} if names else book


def _renamed(entry: Any, names: dict[str, str]) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in table(entry).items()}


def entries_of(book: dict[str, Any], source: str, nickname: str = "") -> list[LoreEntry]:
    if len(raw := _raw_entries(book)) > MAX_ENTRIES:
        raise UserError(f"{source} has more than {MAX_ENTRIES:,} lorebook entries. Split its lorebook.")
    entries = (_entry(one, book, nickname, place) for place, one in enumerate(raw, start=1))
    return [entry for entry in entries if entry.content]


def budget_of(book: dict[str, Any]) -> int:
    return max(0, number(book.get("token_budget"), book.get("tokenBudget")) or 0)


def ignored_settings(book: dict[str, Any]) -> Iterator[str]:
    for raw in _raw_entries(book):
        settings = raw | table(raw.get("extensions"))
        yield from (name for name in IGNORED_SETTINGS if settings.get(name))
        if number(settings.get("probability")) not in (None, 100) and flag(settings.get("useProbability")):
            yield "probability"


def book_of(lore: Sequence[LoreEntry], budget: int, kept: dict[str, Any], nickname: str) -> dict[str, Any]:
    """`kept` is the book that the entries came from. One that nobody has changed goes out as it came."""
    book, raw = {"extensions": {}, **kept}, dict(enumerate(_raw_entries(kept), start=1))
    if budget != budget_of(book):
        book["token_budget"] = budget
    if any(entry.recursive for entry in lore):
        book["recursive_scanning"] = True
    entries = []
    for entry in lore:
        old = raw.get(entry.card_entry, {})
        is_same = _entry(old, book, nickname, entry.card_entry) == entry
        entries.append(old if is_same and "keys" in old else _written(entry, old))
    entries += (old for old in raw.values() if old and not text(old.get("content")))  # authors' headings
    # SillyTavern files entries by id, and takes a missing one to be the entry's place.
    if len({str(one.get("id", place)) for place, one in enumerate(entries)}) < len(entries):
        entries = [one | {"id": place} for place, one in enumerate(entries)]
    return book | {"entries": entries}


def _raw_entries(book: dict[str, Any]) -> list[dict[str, Any]]:
    entries = book.get("entries")
    return list(map(table, entries.values() if isinstance(entries, dict) else listed(entries)))


def _entry(raw: dict[str, Any], book: dict[str, Any], nickname: str, place: int) -> LoreEntry:
    """World Info has its own names for V3's keys, and a card keeps SillyTavern's settings in `extensions`."""
    more = table(raw.get("extensions"))
    is_cased = flag(more.get("case_sensitive"), raw.get("case_sensitive"), raw.get("caseSensitive"))
    # SillyTavern sets `use_regex` on every entry, and means only the keys that stand between slashes.
    are_patterns = flag(raw.get("use_regex")) and "selectiveLogic" not in more

    def keys(value: Any) -> tuple[str, ...]:
        found = split_keys(text(value)) if isinstance(value, str) else text(value).splitlines()
        found = [with_nickname(key, nickname) for key in found]
        return tuple(_as_pattern(key, is_cased) if are_patterns else key for key in found)

    logic = number(more.get("selectiveLogic"), raw.get("selectiveLogic")) or 0
    depth = number(more.get("scan_depth"), raw.get("scanDepth"), book.get("scan_depth"), SCAN_DEPTH) or 0
    is_selective = flag(raw.get("selective"), default="keysecondary" in raw)
    return LoreEntry(
        content=with_nickname(text(raw.get("content")), nickname),
        name=text(raw.get("comment")) or text(raw.get("name")),
        keys=keys(raw.get("keys", raw.get("key"))),
        secondary_keys=keys(raw.get("secondary_keys", raw.get("keysecondary"))) if is_selective else (),
        logic=LOGICS[logic if logic in range(len(LOGICS)) else 0],
        constant=flag(raw.get("constant")),
        enabled=flag(raw.get("enabled"), default=True) and not flag(raw.get("disable")),
        case_sensitive=is_cased,
        whole_words=flag(more.get("match_whole_words"), raw.get("matchWholeWords"), default=True),
        scan_depth=max(0, depth),
        order=number(raw.get("insertion_order"), raw.get("order"), ORDER) or 0,
        priority=number(raw.get("priority")),
        recursive=flag(book.get("recursive_scanning"))
        and not flag(more.get("exclude_recursion"), raw.get("excludeRecursion")),
        cues_others=not flag(more.get("prevent_recursion"), raw.get("preventRecursion")),
        card_entry=place,
    )


def _as_pattern(key: str, is_cased: bool) -> str:
    is_plain = SLASHED.fullmatch(key) or "{{" in key or not re.search(r"[\\|()\[\]*+?^${.]", key)
    return key if is_plain else f"/{key}/{'' if is_cased else 'i'}"


def _written(entry: LoreEntry, old: dict[str, Any]) -> dict[str, Any]:
    settings = {
        "selectiveLogic": LOGICS.index(entry.logic),
        "case_sensitive": entry.case_sensitive,
        "match_whole_words": entry.whole_words,
        "scan_depth": entry.scan_depth,
        "exclude_recursion": not entry.recursive,
        "prevent_recursion": not entry.cues_others,
    }
    return {key: value for key, value in old.items() if key not in ("priority", "disable")} | {
        **entry.model_dump(
            mode="json",
            include={"content", "name", "keys", "secondary_keys", "constant", "enabled", "case_sensitive", "priority"},
            exclude_none=True,
        ),
        "comment": entry.name,
        "selective": bool(entry.secondary_keys),
        "insertion_order": entry.order,
        "use_regex": any(map(SLASHED.fullmatch, entry.keys)),
        "extensions": table(old.get("extensions")) | settings,
    }
