"""Which entries a chat fires, by the rules of V3 and SillyTavern."""

import time
import zlib
from collections.abc import Iterable, Sequence

from bot.personas.lore.decorators import decorators, without_decorators
from bot.personas.lore.entry import LoreEntry
from bot.personas.lore.keys import Scanned
from bot.personas.placeholders import USER, fill_placeholders, for_anyone
from engine.api import Turn

PATTERNS_SECONDS = 0.25  # for all of a turn's regular expressions
RECURSION_STEPS = 3
BYTES_PER_TOKEN = 4  # a budget is the author's guess, made for some other model's tokens
MOST_FIRED = 200  # more than any window holds


def standing(lore: Iterable[LoreEntry], name: str) -> tuple[str, ...]:
    """What every prompt holds, most important first."""
    return texts(filter(_always_fires, lore), name)


def keyless(lore: Iterable[LoreEntry], name: str) -> tuple[str, ...]:
    """What can only be found by its meaning."""
    return texts(
        (one for one in lore if one.enabled and not (one.keys or one.constant or decorators(one.content))), name
    )


def fired(lore: Sequence[LoreEntry], budget: int, name: str, history: Sequence[Turn]) -> list[LoreEntry]:
    """Standing entries count against the budget, but never crowd out the first that fires."""
    scan, found = _Scan(name, history), list[LoreEntry]()
    waiting = [entry for entry in lore if entry.enabled and not _always_fires(entry)]
    for _ in range(1 + RECURSION_STEPS):
        fires = [scan.fires(entry) for entry in waiting]
        fresh = [entry for entry, does in zip(waiting, fires, strict=True) if does]
        waiting = [entry for entry, does in zip(waiting, fires, strict=True) if entry.recursive and not does]
        found += fresh
        if not waiting or not scan.add([*filter(_always_fires, lore), *found]):
            break
    found.sort(key=lambda entry: -(entry.order if entry.priority is None else entry.priority))
    kept, used = list[LoreEntry](), sum(map(_tokens, filter(_always_fires, lore))) if budget else 0
    for entry in found[:MOST_FIRED]:
        used += _tokens(entry)
        if budget and used > budget and kept:
            break
        kept.append(entry)
    return kept


def mark_of(entry: LoreEntry) -> int:
    """Stands for the entry in a stored message, until its text is edited."""
    return zlib.crc32(entry.content.encode(errors="replace"))


class _Scan:
    def __init__(self, name: str, history: Sequence[Turn]) -> None:
        self._name, self._user = name, history[-1].author
        self._said, self._replies = [turn.text for turn in history], sum(turn.own for turn in history)
        self._lore: list[str] = []
        self._scanned: dict[tuple[int, bool], Scanned] = {}
        self._deadline = time.thread_time() + PATTERNS_SECONDS

    def add(self, entries: Iterable[LoreEntry]) -> bool:
        """Scan their text too from now on. False if that is nothing new."""
        lore = [without_decorators(entry.content) for entry in entries if entry.cues_others]
        is_new, self._lore, self._scanned = lore != self._lore, lore, {}
        return is_new

    def fires(self, entry: LoreEntry) -> bool:
        rules = decorators(entry.content)
        if "activate" in rules:
            return True
        if (
            "dont_activate" in rules
            or int(rules.get("is_greeting", 0))
            or self._replies < int(rules.get("activate_only_after", 0))
            or self._replies % (int(rules.get("activate_only_every", 0)) or 1)
        ):
            return False
        if "dont_activate_after_match" in rules and self._replies and self._matches(entry, rules, 0, earlier=True):
            return False
        if "keep_activate_after_match" in rules and self._matches(entry, rules, 0, earlier=True):
            return True
        return self._matches(entry, rules, int(rules.get("scan_depth", entry.scan_depth)))

    def _matches(self, entry: LoreEntry, rules: dict[str, str], depth: int, *, earlier: bool = False) -> bool:
        """In the last `depth` messages, or in all that are `earlier` than the last."""
        depth = min(depth, len(self._said))
        if (depth, earlier) not in self._scanned:
            texts = self._said[:-1] if earlier else [*self._lore, *self._said[len(self._said) - depth :]]
            self._scanned[depth, earlier] = Scanned(texts, self._deadline)

        def said(key: str) -> bool:
            key = fill_placeholders(key, self._name).replace(USER, self._user) if "{{" in key or "<" in key else key
            return self._scanned[depth, earlier].has(key.strip(), entry)

        if "exclude_keys" in rules and any(map(said, rules["exclude_keys"].split(","))):
            return False
        if "additional_keys" in rules and not any(map(said, rules["additional_keys"].split(","))):
            return False
        if entry.constant or not any(map(said, entry.keys)):
            return entry.constant
        holds = (all if entry.logic.endswith("all") else any)(map(said, entry.secondary_keys))
        return not entry.secondary_keys or holds == entry.logic.startswith("and")


def _always_fires(entry: LoreEntry) -> bool:
    rules = decorators(entry.content)
    return entry.enabled and ("activate" in rules or (entry.constant and not rules))


def _tokens(entry: LoreEntry) -> int:
    return len(without_decorators(entry.content).encode()) // BYTES_PER_TOKEN


def texts(entries: Iterable[LoreEntry], name: str, turn: str = "") -> tuple[str, ...]:
    """Most important first. `turn` seeds the macros that are drawn anew."""
    ordered = sorted(entries, key=lambda entry: -entry.order)
    filled = (for_anyone(without_decorators(entry.content), name, turn=turn) for entry in ordered)
    return tuple(dict.fromkeys(filter(None, filled)))
