"""Before a reply is written: reads the message, and recalls what bears on it."""

from dataclasses import dataclass, replace

from engine.api import Memory, ReplyRequest
from engine.checks.check import Heard
from engine.checks.mixups import Mixups
from engine.memory.recall import Recall
from engine.reader.guard import Guard, denied_in
from engine.reader.language import is_foreign, is_plainly_english
from engine.reader.models import Models
from engine.reply import memories
from engine.scene import Scene, scene_for
from engine.settings import EngineSettings


@dataclass(frozen=True)
class Recalled:
    scene: Scene
    told: tuple[Memory, ...] = ()  # the sender's new memories
    corrected: tuple[Memory, ...] = ()  # and the older ones that these go against


def read(request: ReplyRequest, settings: EngineSettings, models: Models, *, small: bool) -> Heard:
    heard = Heard(request, is_foreign(request.history[-1].text))
    if not (settings.recall or settings.guard):
        return heard
    if heard.is_foreign:
        return replace(heard, voice=models.voice)
    guard, turns = Guard(models.reader, request), memories.unanswered(request.history) if settings.recall else []
    readings = tuple(one for turn in turns for one in guard.read_message(turn.text))
    return replace(
        heard,
        guarding=request.guard if settings.guard else "off",
        readings=readings,
        denied=() if Recall(models.embedder, request, guard).is_about_a_user() else denied_in(readings),
        guard=guard,
        mixups=Mixups(models.embedder, request) if small else None,
        voice=models.voice,
    )


def recall(heard: Heard, settings: EngineSettings, models: Models) -> Recalled:
    request, scene = heard.request, scene_for(heard.request)
    if not (settings.recall and heard.guard):
        return Recalled(scene)
    if any(is_foreign(turn.text) for turn in request.history[-3:-1]):
        scene = replace(scene, back_to_english=is_plainly_english(request.history[-1].text))
    told = memories.told_by_user(request, heard.readings)
    corrected = memories.corrected_by(told, request, models.reader)
    standing = replace(request, memories=tuple(one for one in request.memories if one not in corrected))
    found, denied = Recall(models.embedder, standing, heard.guard), _denied(heard) if settings.premise_check else ()
    recalled = tuple(dict.fromkeys([*denied, *found.facts()]))
    lore = tuple(dict.fromkeys([*scene.lore, *found.lore()]))
    scene = replace(scene, recalled=recalled, notes=found.notes(), lore=lore, correcting=bool(denied))
    return Recalled(scene, tuple(told), tuple(corrected))


def _denied(heard: Heard) -> tuple[str, ...]:
    assumed = heard.mixups and heard.mixups.assumed
    return (assumed.truth, *heard.denied[-1:]) if assumed else heard.denied[-2:]
