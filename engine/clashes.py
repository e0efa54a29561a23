"""Finds pairs of a persona's own facts that conflict."""

from collections.abc import Sequence

from engine.api import Engines, ScoreRequest, Turn

_ASKED = (Turn("Tell me about yourself."),)


async def clashes_among(facts: Sequence[str], engines: Engines, *, sure: bool) -> list[tuple[str, str]]:
    """The judge flags both facts, and pairs them whichever comes first. To be `sure`, the second model pairs them."""
    requests = [ScoreRequest(tuple(other for other in facts if other != fact), _ASKED, fact) for fact in facts]
    scores = await engines.score(requests) if len(facts) > 1 else [None] * len(facts)
    against = {
        fact: score.second_against if sure else score.against
        for fact, score in zip(facts, scores, strict=True)
        if score and score.flagged
    }
    return [(one, other) for one, other in against.items() if other and one < other and against.get(other) == one]
