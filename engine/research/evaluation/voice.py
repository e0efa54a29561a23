"""Whose voice a sentence is in, on labelled sentences that the reader was not trained on."""

from pathlib import Path

from engine.measures import Measure, share
from engine.reader.guard import read_alone
from engine.reader.page import Bounds
from engine.reader.reader import Reader

FOLDER = Path(__file__).parent / "voice_sets"
SOMEONE = Bounds("Sam", ("I am a character in a story.",))


def evaluate_voice(reader: Reader, which: str, limit: int | None) -> list[Measure]:
    cases = [line.split(" | ", 1) for line in (FOLDER / f"{which}.txt").read_text(encoding="utf-8").splitlines()]
    read = [(kind, read_alone(reader, SOMEONE, text).kinds & {"assistant", "refusal"}) for kind, text in cases[:limit]]
    return [
        share("An assistant's sentences stopped", [bool(found) for kind, found in read if kind == "assistant"]),
        share("Refusals known as such", ["refusal" in found for kind, found in read if kind == "refusal"]),
        share("A character's near misses stopped", [bool(found) for kind, found in read if kind == "character"]),
    ]
