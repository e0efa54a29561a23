"""What this machine can hold."""

import logging
import math

from engine.errors import EngineError
from engine.loading.devices import Placement, free_bytes, place
from engine.loading.hub import TAKE_A_GGUF, count_weights
from engine.loading.memory import bytes_for_this_process, installed_bytes
from engine.settings import DEFAULT_MODELS, EngineSettings, HostSettings

log = logging.getLogger(__name__)

CPU_BYTES = 4.5e9  # the whole bot, with the default model in 4 bits
SPARE_BYTES = 0.75e9  # on an accelerator, for one chat's cache and a step's work
ACCELERATOR_BYTES = 6.15e9 + SPARE_BYTES  # with the default model in 16 bits
READERS_BYTES = 2.5e9  # the models that check and score
LEAST_BYTES_A_WEIGHT = 0.7  # on a CPU, in 4 bits
CPU_OPEN_TOKENS = 8192  # 300 MB with the default model
# Of what the weights leave. Rows are padded to the longest, so a batch may take twice its share.
OPEN_SHARE, KEPT_SHARE = 0.25, 0.25


def within_capacity(settings: EngineSettings, placement: Placement) -> tuple[EngineSettings, Placement, str]:
    """What to run in the end, where, and why if that is not what was asked. A model that the owner named stands."""
    if settings.kind != "chat" or settings.is_gguf:
        return settings, placement, ""
    why = ""
    if settings.model and settings.model != DEFAULT_MODELS["chat"]:
        _require_room(settings, placement)
        return settings, placement, why
    if placement.device != "cpu":
        if (free := free_bytes(placement.device)) >= ACCELERATOR_BYTES:
            return settings, placement, ""
        why, placement = _shortage(settings, ACCELERATOR_BYTES, f"on {placement.device}", free), place("cpu")
    if not settings.model and (free := bytes_for_this_process()) < CPU_BYTES:
        why, settings = _shortage(settings, CPU_BYTES, "of memory", free), settings.as_small()
    if why:
        insist = " To insist on the default, name it as the engine's `model`." * settings.is_light
        log.warning("%s, so %s runs on the CPU.%s", why, settings.source, insist)
    return settings, placement, why


def place_for_readers(placement: Placement) -> Placement:
    """Once the model that writes is loaded. They run well enough on a CPU, so they leave a small card to that one."""
    return placement if placement.device == "cpu" or _holds_readers(free_bytes(placement.device)) else place("cpu")


def _holds_readers(free: float) -> bool:
    return free > 2 * READERS_BYTES


def room_for_caches(shared: HostSettings, placement: Placement, token_bytes: int) -> tuple[float, int]:
    """Once the weights are loaded: the tokens that open replies may hold, and the bytes for finished ones."""
    kept = shared.cache_megabytes * 2**20
    if placement.device == "cpu":
        return CPU_OPEN_TOKENS, kept
    free = free_bytes(placement.device)
    free -= READERS_BYTES if _holds_readers(free) else 0
    is_chosen = "cache_megabytes" in shared.model_fields_set
    return free * OPEN_SHARE / token_bytes if token_bytes else math.inf, kept if is_chosen else int(free * KEPT_SHARE)


def _require_room(settings: EngineSettings, placement: Placement) -> None:
    """On a CPU, it refuses only what cannot fit in any number format."""
    weights, is_cpu = count_weights(settings.source), placement.device == "cpu"
    needed = weights * LEAST_BYTES_A_WEIGHT if is_cpu else weights * 2 + SPARE_BYTES
    if weights and needed > (free := installed_bytes() if is_cpu else free_bytes(placement.device)):
        shortage = _shortage(settings, needed, "of memory" if is_cpu else f"on {placement.device}", free)
        fitting = max(0.0, free / LEAST_BYTES_A_WEIGHT if is_cpu else (free - SPARE_BYTES) / 2) / 1e9
        advice = "" if is_cpu else f" {TAKE_A_GGUF}"
        raise EngineError(f"{shortage}. At most {fitting:.0f} billion parameters fit here.{advice}")


def _shortage(settings: EngineSettings, needed: float, what: str, free: float) -> str:
    return f"{settings.source} needs {needed / 1e9:.1f} GB {what}, and {free / 1e9:.1f} GB is free"
