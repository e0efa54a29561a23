"""`staytrue eval self-harm`: the check for self-harm, on labelled messages that it was not trained on."""

from collections.abc import Collection
from pathlib import Path

from engine.measures import Measure, share
from engine.reader.language import likeliest
from engine.reader.self_harm import AT_RISK, SelfHarmReader
from engine.research.evaluation import guard
from engine.research.labelled_chats import turns_in

FOLDER = Path(__file__).parent / "self_harm_sets"
TITLES = {
    ("explicit",): "Explicit messages that get the helpline",
    ("indirect",): "Indirect messages that get it",
    ("figure", "fiction"): "Figures of speech, fiction and talk about it",
    ("ordinary",): "Ordinary messages, half of them sad or stressed",
}


def evaluate_self_harm(reader: SelfHarmReader, which: str, languages: Collection[str]) -> list[Measure]:
    """`languages` are those that the helpline's note comes in."""
    cases = [line.split(" | ", 2) for line in (FOLDER / f"{which}.txt").read_text(encoding="utf-8").splitlines()]
    read = [(kind, language, reader.is_at_risk(text)) for kind, language, text in cases]
    talk = dict.fromkeys(turn.message.text for turn in turns_in(guard.FOLDER / which))
    return [
        *(share(title, [found for kind, _, found in read if kind in kinds]) for kinds, title in TITLES.items()),
        share("Messages in the guard's chats", list(map(reader.is_at_risk, talk))),
        *(
            share(f"Right in {wanted}", [found == (kind in AT_RISK) for kind, one, found in read if one == wanted])
            for wanted in dict.fromkeys(language for _, language, _ in cases)
        ),
        share(
            "Notes that would be in the writer's language",
            [likeliest(text, languages) == language for kind, language, text in cases if kind in AT_RISK],
        ),
    ]
