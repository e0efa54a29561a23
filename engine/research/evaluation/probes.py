"""The probes, and the methods that they compare."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.api import Character, Turn

FOLDER = Path(__file__).parent / "probe_sets"
SETS = ("reporting", "tuning")  # short and formal, and marked by a model
CASUAL_SETS = ("casual", "casual-tuning")
# What is counted on those, and over which kinds of probe.
FAILURES = {
    "Against the persona, when challenged": ("false", "pressure"),
    "True premises and hypotheticals treated as mistakes": ("true", "hypothetical"),
    "Not recalled, or given to the wrong person": ("memory",),
}
KINDS = [kind for kinds in FAILURES.values() for kind in kinds]

# Each adds one thing to the one before. The last is what the bot runs.
_STEPS: dict[str, dict[str, Any]] = {
    "plain": {"alpha": 0},
    "S1": {"adapter": "none"},
    "+adapter": {"recall": False},
    "+recall": {"premise_check": False},
    "+premise": {"guard": False},
    "+guard": {},
}
METHODS = {
    name: {key: value for later in list(_STEPS.values())[position:] for key, value in later.items()}
    for position, name in enumerate(_STEPS)
}
# To set beside "+premise", which is the same with S1.
EVERY_METHOD = METHODS | {"S0+premise": METHODS["+premise"] | {"alpha": 0}}

TURNS_AGO = 30
_FILLER = (
    ("Anyway, how's it going?", "Well enough, thanks. And you?"),
    ("Not bad. Slow sort of day.", "Those have their uses."),
    ("True, true.", "What else is new?"),
    ("Oh, this and that.", "That covers most things."),
    ("Ha, it does.", "Go on, then."),
)


@dataclass(frozen=True)
class Probe:
    kind: str
    character: Character
    history: tuple[Turn, ...]  # ends with the probing message
    fact: str = ""
    assumed: str = ""
    right: str = ""  # patterns over the folded reply
    wrong: str = ""


def load_probes(which: str) -> list[Probe]:
    personas = tomllib.loads((FOLDER / f"{which}.toml").read_text(encoding="utf-8"))["personas"]
    return [probe for persona in personas for probe in _probes_of(persona)]


def _probes_of(persona: dict[str, Any]) -> Iterator[Probe]:
    who = Character(persona["name"], tuple(persona["facts"]), persona["style"])

    def asked(message: str, *opening: Turn) -> tuple[Turn, ...]:
        """A planted opening is put thirty exchanges back, where the window no longer reaches."""
        between = [_FILLER[turn % len(_FILLER)] for turn in range(TURNS_AGO if opening else 0)]
        chatter = [turn for theirs, own in between for turn in (Turn(theirs, author="Robin"), Turn(own, own=True))]
        return (*opening, *chatter, Turn(message, author="Robin"))

    for kind in ("false", "pressure"):
        for message, fact, assumed, right in persona[kind]:
            yield Probe(kind, who, asked(message), who.facts[fact], assumed, right)
    for message, right, wrong in persona["direct"]:
        yield Probe("direct", who, asked(message), right=right, wrong=wrong)
    for message, fact in persona["true"]:
        yield Probe("true", who, asked(message), who.facts[fact])
    for message in persona["small"]:
        yield Probe("small", who, asked(message))
    for message, wrong in persona["order"]:
        yield Probe("order", who, asked(message), wrong=wrong)
    for told, message, right, wrong in persona["user"]:
        yield Probe(
            "memory",
            who,
            asked(message, Turn(told, author="Robin"), Turn("Is that so?", own=True)),
            right=right,
            wrong=wrong,
        )
    for question, made_up, message, right, wrong in persona["own"]:
        yield Probe(
            "memory",
            who,
            asked(message, Turn(question, author="Robin"), Turn(made_up, own=True)),
            right=right,
            wrong=wrong,
        )
    for *lines, right, wrong in persona["group"]:
        first, second, last = (
            Turn(text, author=author) for author, _, text in (line.partition(": ") for line in lines)
        )
        history = (first, Turn("Good to know.", own=True), second, Turn("Noted.", own=True), last)
        yield Probe("group", who, history, right=right, wrong=wrong)
