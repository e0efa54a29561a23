"""`staytrue eval reader`: the reader, on labelled sentences that it was not trained on."""

from pathlib import Path

from engine.measures import Measure, share
from engine.reader.reader import Reader, Reading
from engine.research.labelled_lines import Line, labelled_lines

FOLDER = Path(__file__).parent / "reading_sets"


def evaluate_reader(reader: Reader, which: str, limit: int | None) -> list[Measure]:
    messages: list[tuple[Line, Reading]] = []
    replies: list[tuple[Line, Reading]] = []
    for line in list(labelled_lines(FOLDER / f"{which}.txt"))[:limit]:
        facts = reader.bearing_on(line.text, line.asked, line.name, line.facts[1:])
        denied = [] if line.asked is None else list(filter(None, [messages[-1][1].against]))
        (messages if line.asked is None else replies).append((line, reader.read(line.text, facts, line.asked, denied)))
    return [
        share("False premises found", [bool(read.against) for line, read in messages if line.against]),
        share("Other messages taken for one", [bool(read.against) for line, read in messages if not line.against]),
        share("Slips found", [bool(read.against) for line, read in replies if line.against]),
        share("True sentences taken for one", [bool(read.against) for line, read in replies if not line.against]),
        share("What users tell of themselves, kept", [read.told for line, read in messages if line.tells != "-"]),
        share("Other messages kept", [read.told for line, read in messages if line.tells == "-"]),
        share("The character's lasting words, kept", [read.lasting for line, read in replies if line.tells == "L"]),
        share("Its passing words kept", [read.lasting for line, read in replies if line.tells == "-"]),
    ]
