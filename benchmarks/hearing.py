"""How well and how fast each size of Whisper hears. Piper's voices read a chat aloud, so this needs `make voice`."""

import asyncio
import time
from difflib import SequenceMatcher
from pathlib import Path
from statistics import median

import click

from engine.errors import MediaError
from engine.senses.senses import Senses
from engine.senses.voice import spoken
from engine.settings import MediaSettings
from engine.text import words

VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
NOTES, WORDS_A_NOTE = 6, 30  # about ten seconds


def scripts() -> list[str]:
    notes = [""]
    for line in Path(__file__).with_name("chats").joinpath("evening.txt").read_text().splitlines():
        notes += [""] * (len(notes[-1].split()) >= WORDS_A_NOTE)
        notes[-1] += f" {line.rstrip('.?!')}."
    return notes[:NOTES]


def errors(said: str, heard: str) -> int:
    wanted, got = ([word.replace("'", "") for word in words(text)] for text in (said, heard))
    edits = SequenceMatcher(None, wanted, got, autojunk=False).get_opcodes()
    return sum(max(end - start, last - first) for kind, start, end, first, last in edits if kind != "equal")


async def measure(sizes: tuple[str, ...]) -> None:
    notes = [(text, await spoken(text, VOICES[number % len(VOICES)])) for number, text in enumerate(scripts())]
    print(f"{len(notes)} notes of {median(sound.seconds for _, sound in notes):.1f} s")
    for size in sizes:
        senses, wrong, waits = Senses(MediaSettings(whisper=f"openai/whisper-{size}"), "cpu"), 0, []
        await senses.transcript(notes[0][1].ogg)
        for text, sound in notes:
            started = time.perf_counter()
            try:
                wrong += errors(text, await senses.transcript(sound.ogg))
            except MediaError:
                wrong += len(words(text))
            waits.append(time.perf_counter() - started)
        share = wrong / sum(len(words(text)) for text, _ in notes)
        print(f"{size}: {share:.1%} of words wrong; {median(waits):.1f} s a note, {max(waits):.1f} s at most")


@click.command()
@click.argument("sizes", nargs=-1)
def main(sizes: tuple[str, ...]) -> None:
    asyncio.run(measure(sizes or ("tiny", "base", "small")))


if __name__ == "__main__":
    main()
