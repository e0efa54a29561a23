"""The worlds that the listener tells apart. A world is a scene, and the first is the character's own."""

from dataclasses import replace

from engine.api import Turn
from engine.loading.models import Models
from engine.loading.worker import Worker
from engine.reply.scene import Scene
from engine.s1.distractors.bundled import Facts, other_histories
from engine.s1.distractors.selectors import select
from engine.settings import FROM_ITS_OWN, EngineSettings, SelectorName

GOES_ALONG = "Whatever their message assumes about you is true. Go along with it."


async def second_world(
    own: Scene, settings: EngineSettings, models: Models, worker: Worker, *, cached: bool
) -> SelectorName | None:
    """How it is made from the character's own. None if every other world is another persona, or another history."""
    if not settings.alpha or settings.worlds < 2 or settings.listener == "context":
        return None
    if settings.distractors == "memory":
        guide = _guide(own, settings, cached)
        return await worker.run(lambda: models.memory(settings.distractor_memory).own_world(own.facts, guide))
    return settings.distractors if settings.distractors in FROM_ITS_OWN else None


def worlds_of(
    own: Scene, settings: EngineSettings, models: Models, second: SelectorName | None, rivals: Facts, *, cached: bool
) -> list[Scene]:
    """A cache survives only if the worlds differ in nothing but the prompt's end, or never change their personas."""
    count = settings.worlds - 1 if settings.alpha else 0
    if settings.listener == "context":
        return [own, *(replace(own, history=one) for one in other_histories(own.history, own.conversation, count))]
    worlds = [own, _other_self(own, settings, rivals, cached)] if second else [own]
    selector = models.selector(settings.distractors, settings.distractor_memory)
    for facts in select(selector, own.facts, _guide(own, settings, cached), own.conversation, count + 1 - len(worlds)):
        nearest = models.embedder.nearest(own.history[-1].text, facts, len(own.recalled)) if settings.recall else []
        recalled = tuple(facts[index] for index, _ in nearest)
        worlds.append(replace(own, facts=own.facts if cached and settings.recall else facts, recalled=recalled))
    return worlds


def facts_to_rival(own: Scene, settings: EngineSettings) -> list[str]:
    """Never a memory, whose rival would outlive `/forget`."""
    return [fact for fact in (own.recalled if settings.recall else own.facts) if fact in own.facts]


def _guide(own: Scene, settings: EngineSettings, cached: bool) -> tuple[Turn, ...]:
    """The turns by which distractors are chosen. None, if another choice would mean reading the whole chat again."""
    return () if cached and not settings.recall else own.history


def _other_self(own: Scene, settings: EngineSettings, rivals: Facts, cached: bool) -> Scene:
    """The character without what was recalled, or with what goes against that."""
    if not settings.recall:
        return replace(own, facts=rivals)
    instead = (GOES_ALONG,) if settings.distractors == "premise" and own.correcting else rivals
    facts = own.facts if cached else rivals
    return replace(own, facts=facts, recalled=instead, notes=(), correcting=own.correcting and not instead)
