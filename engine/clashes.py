"""Finds pairs of a persona's own facts that conflict, with each other or with its description."""

from engine.api import Character, Engines, ScoreRequest, Turn

_ASKED = (Turn("Tell me about yourself."),)


async def clashes_among(character: Character, engines: Engines, *, sure: bool) -> list[tuple[str, str]]:
    """Each fact is read as something that the character says, against the facts before it and then its description.

    Those pages have their beginnings in common, so a fact costs little more than its own words.
    """
    name, facts, prose = character.name, character.facts, character.prose
    requests = [ScoreRequest(Character(name, facts[:place]), _ASKED, facts[place]) for place in range(1, len(facts))]
    if prose.description:
        written = (fact for fact in facts if fact not in prose.states)
        requests += [ScoreRequest(Character(name, (), prose=prose), _ASKED, fact) for fact in written]
    scores = zip(requests, await engines.score(requests), strict=True)
    return [(one.against, asked.reply) for asked, one in scores if one and one.against and (one.sure or not sure)]
