"""A persona as labelled lines, for editing in a chat, where phones turn TOML's quotes into curly ones."""

import re

from bot.errors import UserError
from bot.personas.model import MAX_NAME_CHARACTERS, Persona

ONE_LINE, PROSE = ("name", "style"), ("greeting", "description", "scenario", "examples")
HINTS = ("I ...", "I have never ...")
_LABEL = re.compile(rf"\s*({'|'.join((*ONE_LINE, *PROSE, 'facts'))})\s*:[ \t]*(.*)", re.IGNORECASE)
_BULLET = re.compile(r"(?:[-•*]|\d+[.)]) +")
_AS_A_FACT = re.compile(rf"{_BULLET.pattern}|(?:I|My)\b", re.IGNORECASE)


def blank_outline(name: str) -> str:
    return "\n".join([f"Name: {name[:MAX_NAME_CHARACTERS]}", "Style: ", "Greeting: ", "Facts:", *HINTS])


def write_outline(persona: Persona) -> str:
    """A line of the greeting that would pass for a label gets a backslash."""
    first, *rest = persona.greeting.split("\n")
    greeting = (f"\\{line}" if _LABEL.fullmatch(line.lstrip("\\")) else line for line in rest)
    facts = (f"- {fact}" for fact in persona.facts)
    return "\n".join(
        [f"Name: {persona.name}", f"Style: {persona.style}", f"Greeting: {first}", *greeting, "Facts:", *facts]
    )


def read_outline(text: str) -> dict[str, str]:
    """The fields that it gives. A label's text runs to the next label, but a name and a style take one line."""
    found: dict[str, list[str]] = {}
    field, labels = "facts", set[str]()
    for line in text.splitlines():
        if label := _LABEL.fullmatch(line):
            if (field := label[1].lower()) in labels:
                raise UserError(f'"{label[1]}:" is there twice. If one is part of a text, put a \\ before it.')
            labels.add(field)
            line = label[2]
        elif _LABEL.fullmatch(line.lstrip("\\")):
            line = line[1:]
        found.setdefault(field, []).append(line)
        field = "facts" if field in ONE_LINE else field
    if field in PROSE and "facts" not in labels and not any(map(str.strip, found.get("facts", ()))):
        found[field], found["facts"] = _apart_from_facts(field, found[field])
    facts = (line.strip() for line in found.pop("facts", ()))
    kept = "\n".join(
        fact[bullet.end() :] if (bullet := _BULLET.match(fact)) else fact for fact in facts if fact not in HINTS
    )
    return {field: "\n".join(lines) for field, lines in found.items()} | (
        {"facts": kept.strip()} if kept.strip() else {}
    )


def _apart_from_facts(field: str, lines: list[str]) -> tuple[list[str], list[str]]:
    """With no label for them, facts may follow a greeting of one line, if nothing else could be meant."""
    rest = [line for line in lines[1:] if line.strip()]
    if rest and not (field == "greeting" and lines[1].strip() and all(_AS_A_FACT.match(one.strip()) for one in rest)):
        raise UserError(
            f"I cannot tell where the {field} ends. Put a line with just Facts: after it, and any facts below that."
        )
    return lines[:1], rest
