"""Whether this machine can hold the default model."""

import logging

import torch

from engine.loading.devices import Placement, place
from engine.loading.memory import bytes_for_this_process
from engine.settings import EngineSettings

log = logging.getLogger(__name__)

CPU_BYTES = 4.5e9  # the whole bot, with the model in 4 bits
ACCELERATOR_BYTES = 9e9  # the model in 16 bits, its caches and the judge


def within_capacity(settings: EngineSettings, placement: Placement) -> tuple[EngineSettings, Placement, str]:
    """What to run in the end, where, and why if that is not what was asked. A model that the owner named stands."""
    if settings.kind != "chat" or settings.model:
        return settings, placement, ""
    why = ""
    if placement.device != "cpu":
        free = torch.cuda.mem_get_info(placement.device)[0] if placement.device != "mps" else bytes_for_this_process()
        if free >= ACCELERATOR_BYTES:
            return settings, placement, ""
        why, placement = _shortage(settings, ACCELERATOR_BYTES, f"on {placement.device}", free), place("cpu")
    if (free := bytes_for_this_process()) < CPU_BYTES:
        why, settings = _shortage(settings, CPU_BYTES, "of memory", free), settings.as_small()
    if why:
        log.warning("%s, so %s runs on the CPU. To insist, name it as the engine's `model`.", why, settings.source)
    return settings, placement, why


def _shortage(settings: EngineSettings, needed: float, what: str, free: float) -> str:
    return f"{settings.source} needs {needed / 1e9:.1f} GB {what}, and {free / 1e9:.1f} GB is free"
