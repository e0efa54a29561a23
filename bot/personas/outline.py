"""A persona as plain lines, for editing in a chat, where phones turn TOML's quotes into curly ones."""

import re
from typing import Any

from bot.personas.model import Persona, validated

BLANK = "Name: \nStyle: \nGreeting: \nI ...\nI have never ..."
_FIELD = re.compile(r"(name|style|greeting)\s*:\s*(.*)", re.IGNORECASE)


def write_outline(persona: Persona) -> str:
    greeting = persona.greeting.replace("\n", "\\n")
    return "\n".join([f"Name: {persona.name}", f"Style: {persona.style}", f"Greeting: {greeting}", *persona.facts])


def read_outline(text: str, current: Persona | None = None) -> Persona:
    """Every line that names no field is a fact. What the text leaves out is kept from `current`."""
    values: dict[str, Any] = current.model_dump() if current else {}
    facts = []
    for line in map(str.strip, text.splitlines()):
        if field := _FIELD.fullmatch(line):
            values[field[1].lower()] = field[2].replace("\\n", "\n")
        elif line not in BLANK.splitlines():
            facts.append(re.sub(r"^(?:[-•*]|\d+[.)]) +", "", line))
    return validated(values | ({"facts": facts} if any(facts) else {}), "That")
