"""Finds pairs of a persona's own facts that conflict."""

from collections.abc import Sequence

from engine.api import Engines, ScoreRequest, Turn

_ASKED = (Turn("Tell me about yourself."),)


async def clashes_among(facts: Sequence[str], engines: Engines) -> list[tuple[str, str]]:
    """A pair counts if the judge flags both facts, and the second model pairs them whichever comes first."""
    requests = [ScoreRequest(tuple(other for other in facts if other != fact), _ASKED, fact) for fact in facts]
    scores = await engines.score(requests) if len(facts) > 1 else [None] * len(facts)
    against = {fact: score.second_against for fact, score in zip(facts, scores, strict=True) if score and score.flagged}
    return [(one, other) for one, other in against.items() if other and one < other and against.get(other) == one]
