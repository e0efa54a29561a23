"""What a card's description states of its character, apart from its markup, dialogue and instructions."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from bot.personas.cards.attributes import flattened, is_list
from bot.personas.names import name_pattern
from engine.text import sentences, without_actions

MOST_PARTNERS = 20

_MARKUP = re.compile(r"</?[A-Za-z][^<>]{0,200}>|\x1b\[[\d;]{0,20}m|\*\*|^[ \t]*[-•*#>]+ ")
_ABOUT_THE_CARD = re.compile(r"(?:genre|tags?|creator|(?:author'?s?|system) notes?|notes?|rules?):", re.IGNORECASE)
_INSTRUCTION = re.compile(
    r"^\W*(?:(?:always|never) (?!\w+(?:s|ed|ing)\b)|(?:do not|don't|avoid|write|respond|reply|stay|use|keep|remember"
    r"|make sure|ensure|describe|include|refrain|act|be|please)\b(?!:))"
    r"|\b(?:role-?play(?:s|ing)?|ooc|(?:in|out of|break(?:s|ing)?) character|(?:responses?|replies|messages?) (?:should"
    r"|must|will)|(?:speak|write|act|talk|narrate)s? (?:for|as|on behalf of) the user"
    r"|^(?:\S+ ){0,2}(?:should(?: \w+ly| always| never| not)? (?:keep|react|use|avoid|be|stay)"
    r"|(?:should|must)(?: \w+ly| always| never| not)? (?:speak|reply|respond|write))"
    r"|you (?:always|never|only|do not|don't) (?:reply|respond|write|describe|narrate|end))\b",
    re.IGNORECASE,
)
_LABEL = re.compile(r"([A-Z][\w'.-]*(?: [A-Z][\w'.-]*){0,2}) ?: *(\S.*)")
# The heading of a part that is about the writing, and not about the character.
_ABOUT_THE_WRITING = re.compile(
    r"(?=[^.!?:]{1,60}:?$)(?=.*:$|\[|(?-i:[^a-z]*$)).*\b(?:examples?|instructions?|forbidden|prohibitions?|narration|"
    r"formatting|(?:main|response|reply|writing|output) (?:rules?|format|style|guidelines?))\b",
    re.IGNORECASE,
)


def statements(description: str, name: str) -> list[str]:
    """Sentences, and a line for each attribute."""
    found: list[str] = []
    lines = _about_the_character(line for speaker, line in _lines(description, name) if not speaker)
    for listed, run in groupby(lines, is_list):
        for line in flattened("\n".join(run)) if listed else run:
            if not _ABOUT_THE_CARD.match(line):
                found += (part for one in sentences(line) for part in re.split(r"(?<=[。！？])(?![」』”])", one))
    return [one.strip() for one in found if re.search(r"\w", one) and not _INSTRUCTION.search(one)]


def spoken(description: str, name: str) -> str:
    """What the character says, in a description that is written as an interview."""
    said = (without_actions(line) for speaker, line in _lines(description, name) if speaker == name)
    return " ".join(" ".join(said).replace('"', "").split())


def _about_the_character(lines: Iterable[str]) -> Iterator[str]:
    """A part that is about the writing lasts until a blank line, or until its bracket closes."""
    heading = ""
    for line in lines:
        if not heading and _ABOUT_THE_WRITING.match(line) and not line.endswith("]"):
            heading = line
        elif heading and (line.endswith("]") if heading.startswith("[") else not line):
            heading = ""
        elif not heading:
            yield line


def _lines(text: str, name: str) -> Iterator[tuple[str, str]]:
    """Each with its speaker, if it is dialogue. A turn lasts until a blank line or a list."""
    lines = [" ".join(_MARKUP.sub("", marked_up).split()) for marked_up in text.splitlines()]
    partners = _partners(lines, name)
    others = "|".join(map(re.escape, ("User", "You", "Interviewer", *partners)))
    turn = re.compile(rf"(?:({name_pattern(name)})|{others}) ?: *(.*)")
    speaker, is_dialogue = "", False
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        # Before anyone else has spoken, "Ada: a clockmaker" is a heading.
        is_answered = following.partition(":")[0] in partners
        if (said := turn.match(line)) and (
            is_dialogue or is_answered or not said[1] or said[2].startswith(("*", '"', "“"))
        ):
            speaker, line, is_dialogue = name if said[1] else "User", said[2], True
        elif not line or is_list(line):
            speaker = ""
        yield speaker, line


def _partners(lines: Sequence[str], name: str) -> set[str]:
    """Whoever else has turns: a label that stands beside the character's own more than once."""
    labels = [found[1] if (found := _LABEL.match(line)) else "" for line in lines if line]
    is_own = [bool(re.fullmatch(name_pattern(name), label)) for label in labels]
    beside = Counter(
        label
        for place, label in enumerate(labels)
        for other in (place - 1, place + 1)
        if label and not is_own[place] and 0 <= other < len(labels) and is_own[other]
    )
    return {label for label, _ in beside.most_common(MOST_PARTNERS) if beside[label] > 1}
