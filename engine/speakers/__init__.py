"""Base speakers (S0), behind the protocol in `protocol.py`."""

from importlib import import_module
from typing import TYPE_CHECKING

from engine.settings import EngineSettings, SpeakerSettings

if TYPE_CHECKING:
    from engine.devices import Placement
    from engine.speakers.protocol import Speaker

KINDS = {"chat": "ChatSpeaker", "blender": "BlenderSpeaker"}  # module and class, imported when first used


def load_speaker(settings: SpeakerSettings, shared: EngineSettings, placement: "Placement") -> "Speaker":
    speaker: Speaker = getattr(import_module(f"{__name__}.{settings.kind}"), KINDS[settings.kind])(
        settings, shared, placement
    )
    return speaker
