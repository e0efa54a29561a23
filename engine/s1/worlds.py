"""The worlds that the listener tells apart. A world is a scene, and the first is the character's own."""

from dataclasses import replace

from engine.loading.models import Models
from engine.reply.scene import Scene
from engine.s1.distractors.bundled import Facts, other_histories
from engine.s1.distractors.selectors import select
from engine.settings import FROM_ITS_OWN, EngineSettings

GOES_ALONG = "Whatever their message assumes about you is true. Go along with it."


def worlds_of(own: Scene, settings: EngineSettings, models: Models, rivals: Facts, *, cached: bool) -> list[Scene]:
    """A cache survives only if the worlds differ in nothing but the prompt's end, or never change their personas."""
    count = settings.worlds - 1 if settings.alpha else 0
    if settings.listener == "context":
        return [own, *(replace(own, history=one) for one in other_histories(own.history, own.conversation, count))]
    worlds = [own]
    if count and settings.distractors in FROM_ITS_OWN:
        worlds.append(_other_self(own, settings, rivals, cached))
    selector = models.selector(settings.distractors, settings.distractor_memory)
    guide = () if cached and not settings.recall else own.history
    for facts in select(selector, own.facts, guide, own.conversation, count + 1 - len(worlds)):
        nearest = models.embedder.nearest(own.history[-1].text, facts, len(own.recalled)) if settings.recall else []
        recalled = tuple(facts[index] for index, _ in nearest)
        worlds.append(replace(own, facts=own.facts if cached and settings.recall else facts, recalled=recalled))
    return worlds


def facts_to_rival(own: Scene, settings: EngineSettings) -> list[str]:
    """Never a memory, whose rival would outlive `/forget`."""
    if not (settings.distractors == "rivals" and settings.listener == "persona" and settings.alpha):
        return []
    return [fact for fact in (own.recalled if settings.recall else own.facts) if fact in own.facts]


def _other_self(own: Scene, settings: EngineSettings, rivals: Facts, cached: bool) -> Scene:
    """The character without what was recalled, or with what goes against that."""
    if not settings.recall:
        return replace(own, facts=rivals)
    instead = (GOES_ALONG,) if settings.distractors == "premise" and own.correcting else rivals
    facts = own.facts if cached else rivals
    return replace(own, facts=facts, recalled=instead, notes=(), correcting=own.correcting and not instead)
