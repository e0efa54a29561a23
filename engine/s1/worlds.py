"""The worlds that the listener tells apart. A world is a scene, and the first is the character's own."""

from dataclasses import replace

from engine.reader.models import Models
from engine.s1.distractors.bundled import Facts, other_histories
from engine.s1.distractors.choosing import selector_named
from engine.s1.distractors.selectors import Choice, select
from engine.scene import Scene
from engine.settings import EngineSettings

GOES_ALONG = "Whatever their message assumes about you is true. Go along with it."


def distractors_for(own: Scene, settings: EngineSettings, models: Models, *, cached: bool) -> list[Choice]:
    count = _others(settings) if settings.listener == "persona" else 0
    # The turns have no say if another choice would mean reading the whole chat again.
    history = () if cached and not settings.recall else own.history
    selector = selector_named(settings.distractors, settings.distractor_memory, models)
    return select(selector, own.facts, history, own.conversation, count)


def worlds_of(
    own: Scene, settings: EngineSettings, models: Models, distractors: list[Choice], rivals: Facts, *, cached: bool
) -> list[Scene]:
    """A cache survives only if the worlds differ in nothing but the prompt's end, or never change their personas."""
    if settings.listener == "context":
        histories = other_histories(own.history, own.conversation, _others(settings))
        return [own, *(replace(own, history=one) for one in histories)]
    return [own] + [
        _other_self(own, settings, rivals, cached)
        if isinstance(one, str)
        else _stranger(own, settings, models, one, cached)
        for one in distractors
    ]


def facts_to_rival(own: Scene, settings: EngineSettings) -> list[str]:
    """Never a memory, whose rival would outlive `/forget`."""
    return [fact for fact in (own.recalled if settings.recall else own.facts) if fact in own.facts]


def _others(settings: EngineSettings) -> int:
    return settings.worlds - 1 if settings.alpha else 0


def _stranger(own: Scene, settings: EngineSettings, models: Models, facts: Facts, cached: bool) -> Scene:
    nearest = models.embedder.nearest(own.history[-1].text, facts, len(own.recalled)) if settings.recall else []
    recalled = tuple(facts[index] for index, _ in nearest)
    return replace(own, facts=own.facts if cached and settings.recall else facts, recalled=recalled)


def _other_self(own: Scene, settings: EngineSettings, rivals: Facts, cached: bool) -> Scene:
    """The character without what was recalled, or with what goes against that."""
    if not settings.recall:
        return replace(own, facts=rivals)
    instead = (GOES_ALONG,) if settings.distractors == "premise" and own.correcting else rivals
    facts = own.facts if cached else rivals
    return replace(own, facts=facts, recalled=instead, notes=(), correcting=own.correcting and not instead)
