"""Text to speech, by Piper. That is under the GPL, and is an optional program which is run and never imported."""

import asyncio
import io
import re
import wave
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from engine.errors import EngineError
from engine.senses.programs import converted, run
from engine.settings import VOICE_NAME

VOICES = "rhasspy/piper-voices"
NOT_INSTALLED = "The voice is not installed. The bot's owner adds it with `make voice`, or the extra `staytrue[voice]`."
SECONDS, BARS = 120, 256
_SPEAKING = ThreadPoolExecutor(2, "speaking")


@dataclass(frozen=True)
class Sound:
    ogg: bytes
    seconds: float
    waveform: bytes  # its loudness, in even steps


def is_installed() -> bool:
    return bool(find_spec("piper"))


async def spoken(text: str, voice: str) -> Sound:
    if not is_installed():
        raise EngineError(NOT_INSTALLED)
    model, settings = [await asyncio.to_thread(_file, voice, ending) for ending in (".onnx", ".onnx.json")]
    arguments = "--model", model, "--config", settings, "--output-file", "-", "--sentence-silence", "0.2"
    status, wav = await run(_SPEAKING, "piper", *arguments, given=" ".join(text.split()).encode(), seconds=SECONDS)
    if status != 0:
        raise EngineError(f"The voice {voice} failed, or took too long.")
    with wave.open(io.BytesIO(wav)) as file:
        levels, rate = np.abs(np.frombuffer(file.readframes(len(wav)), np.int16) / 2**15), file.getframerate()
    steps = np.array_split(levels, min(BARS, 1 + 10 * len(levels) // rate))
    return Sound(
        await converted("opus", wav), len(levels) / rate, bytes(int(255 * one.max(initial=0)) for one in steps)
    )


def _file(voice: str, ending: str) -> str:
    if not (named := re.fullmatch(VOICE_NAME, voice)):
        raise EngineError(f'"{voice}" is not the name of a voice, such as en_GB-cori-high.')
    path = f"{named[1]}/{voice.partition('-')[0]}/{named[2]}/{named[3]}/{voice}{ending}"
    try:
        return (
            cached if isinstance(cached := try_to_load_from_cache(VOICES, path), str) else hf_hub_download(VOICES, path)
        )
    except OSError:
        raise EngineError(f"The voice {voice} would not download. Check its name against {VOICES}.") from None
