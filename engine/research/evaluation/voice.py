"""`staytrue eval voice`: whose voice a sentence is in, on labelled sentences that the head was not trained on."""

from pathlib import Path

from engine.measures import Measure, share
from engine.reader.voice import VoiceReader

FOLDER = Path(__file__).parent / "voice_sets"


def evaluate_voice(reader: VoiceReader, which: str) -> list[Measure]:
    cases = [line.split(" | ", 1) for line in (FOLDER / f"{which}.txt").read_text(encoding="utf-8").splitlines()]
    read = [(kind, reader.voice_of(text)) for kind, text in cases]
    return [
        share(
            "An assistant's sentences stopped", [found != "character" for kind, found in read if kind == "assistant"]
        ),
        share("Refusals known as such", [found == kind for kind, found in read if kind == "refusal"]),
        share("A character's near misses stopped", [found != kind for kind, found in read if kind == "character"]),
    ]
