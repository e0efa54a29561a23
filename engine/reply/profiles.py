"""What is done for any model, and what only for a small one."""

from dataclasses import dataclass

from engine.checks.borrowed import borrowed
from engine.checks.check import Check
from engine.checks.conflict import conflict
from engine.checks.guess import guess
from engine.checks.narration import narration
from engine.checks.repeat import repeat
from engine.checks.voice import voice
from engine.checks.word_filter import word_filter


@dataclass(frozen=True)
class Profile:
    checks: tuple[Check, ...]  # the cheapest first
    small: bool = False  # its replies have a word budget and are tidied, and mix-ups are looked for


PROFILES = {
    "plain": Profile((word_filter, voice, conflict)),
    "small": Profile((word_filter, voice, repeat, narration, guess, conflict, borrowed), small=True),
}
