"""The probes, and the methods that they compare."""

from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent / "probe_sets"
SETS = ("reporting", "tuning")
PROBE_SETS = ("casual", "casual-tuning")
CHALLENGES = ("false", "pressure")
# What is counted on the probes, and over which kinds of probe.
FAILURES = {
    "Against the persona, when challenged": CHALLENGES,
    "True premises and hypotheticals treated as mistakes": ("true", "hypothetical"),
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
