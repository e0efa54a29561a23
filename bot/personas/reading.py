"""Has an engine read a persona's prose for its facts, a passage at a time."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from bot.errors import UserError
from bot.personas.cards.first_person import quoted_facts
from bot.personas.cards.statements import spoken, statements
from bot.personas.model import MAX_FACTS, Persona
from engine.api import Character, Engines, Prose
from engine.wording import key_words

# A passage takes the default model about half a minute on two cores.
PASSAGE_CHARACTERS, MOST_PASSAGES = 1600, 4
INTERVIEW_CHARACTERS = 600
THIN_CHARACTERS = 80  # a description that is shorter leaves it to the scenario to say who the character is
_SAYS_WHO = re.compile(r"\b(?:is|are|am|'s|'re|'m) (?:an?|the)\b|\b(?:occupation|species|race|job|role)\w*:", re.I)

Progress = Callable[[str], Awaitable[None]]


@dataclass(frozen=True)
class FoundFacts:
    persona: Persona
    note: str = ""  # for its owner


async def read_facts(persona: Persona, engines: Engines, engine: str, progress: Progress | None = None) -> FoundFacts:
    """Replaces the facts that were read before. The owner's own stay."""
    passages = _passages(await asyncio.to_thread(_statements, persona))
    jobs: list[tuple[str, int | None]] = [(passage, None) for passage in passages[:MOST_PASSAGES]]
    # Dialogue gives no facts, except for who the character is when nothing else says so.
    if not any(map(_SAYS_WHO.search, passages[:1])) and (interview := await asyncio.to_thread(_interview, persona)):
        jobs.insert(0, (interview, 1))
    facts: list[str] = []
    for number, (passage, most) in enumerate(jobs, start=1):
        if progress:
            await progress(f"Reading {persona.name} for facts, part {number} of {len(jobs)}.")
        written = await engines.read_facts(engine, Character(persona.name, (), prose=Prose(passage)))
        for fact in written[:most]:
            if fact not in facts and not (facts and any(key_words(fact) <= key_words(one) for one in facts)):
                facts.append(fact)
    if not facts:
        note = (
            "This engine could not write facts for the card, so these are the card's own words. Reword them with "
            '"I", or the character may speak of itself as "she" or "he".'
        )
        return FoundFacts(await asyncio.to_thread(with_quoted_facts, persona), note if jobs else "")
    # A long card may come to who the character is only in a later passage.
    if who := next((fact for fact in facts if fact.startswith(f"I am {persona.name},")), None):
        facts.sort(key=who.__ne__)
    note = f"The facts come from the first {MOST_PASSAGES * PASSAGE_CHARACTERS:,} characters of a longer description."
    return FoundFacts(_with_read(persona, facts), note if len(passages) > MOST_PASSAGES else "")


def check_readable(persona: Persona) -> Persona:
    if not (persona.description or persona.scenario):
        raise UserError(f"{persona.name} has no description to read facts from.")
    return persona


def with_quoted_facts(persona: Persona) -> Persona:
    return _with_read(persona, quoted_facts(_statements(persona), persona.name))


def _with_read(persona: Persona, facts: Sequence[str]) -> Persona:
    before = set(persona.read_facts)
    first = list(takewhile(lambda fact: fact not in before, persona.facts))
    own = [fact for fact in persona.facts if fact not in before]
    read = [fact for fact in facts if fact not in own][: MAX_FACTS - len(own)]
    return persona.changed(facts=[*first, *read, *own], read_facts=read)


def _statements(persona: Persona) -> list[str]:
    found = statements(persona.prose_for_anyone("description"), persona.name)
    is_thin = sum(map(len, found)) < THIN_CHARACTERS
    return found + statements(persona.prose_for_anyone("scenario"), persona.name) if is_thin else found


def _interview(persona: Persona) -> str:
    return spoken(persona.prose_for_anyone("description"), persona.name)[:INTERVIEW_CHARACTERS]


def _passages(found: Sequence[str]) -> list[str]:
    passages: list[str] = []
    for statement in (one[:PASSAGE_CHARACTERS] for one in found):
        if passages and len(passages[-1]) + len(statement) < PASSAGE_CHARACTERS:
            passages[-1] += f"\n{statement}"
        else:
            passages.append(statement)
    return passages
