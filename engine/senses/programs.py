"""Runs `formats` and the voice as programs. Nothing that they read or write touches the disk."""

import asyncio
import subprocess
import sys
from concurrent.futures import Executor, ThreadPoolExecutor

from engine.errors import EngineError, MediaError
from engine.senses import formats

MAX_FILE_BYTES = 20 * 2**20  # as much as Telegram hands a bot
SECONDS = 20
_CONVERTING = ThreadPoolExecutor(2, "converting")
TOO_LARGE = {
    "samples": f"That voice note is too long for me. Keep it under {formats.MAX_SECONDS // 60} minutes and 20 MB.",
    "jpeg": f"That picture is too large for me. Keep it under {formats.MAX_PIXELS // 10**6} megapixels and 20 MB.",
}
UNREADABLE = {
    "samples": "I can't play that voice note. Please record it again, or write it.",
    "jpeg": "I can't open that picture. Please send it as a JPEG or a PNG.",
}


async def run(
    threads: Executor, module: str, *arguments: str, given: bytes, seconds: float
) -> tuple[int | None, bytes]:
    """Its exit status, which is None if it took too long, and its output. Each takes one of `threads`."""
    command = sys.executable, "-X", "utf8", "-P", "-m", module, *arguments
    try:
        ended = await asyncio.wrap_future(
            threads.submit(lambda: subprocess.run(command, input=given, capture_output=True, timeout=seconds))
        )
    except subprocess.TimeoutExpired:
        return None, b""
    return ended.returncode, ended.stdout


async def converted(job: str, file: bytes) -> bytes:
    """`job` is one of `formats.JOBS`."""
    if len(file) > MAX_FILE_BYTES and job in TOO_LARGE:
        raise MediaError(TOO_LARGE[job])
    status, output = await run(_CONVERTING, formats.__name__, job, given=file, seconds=SECONDS)
    if status == 1 or (status != 0 and job not in UNREADABLE):
        raise EngineError(f"Sound and pictures cannot be converted ({job}). Check that av and pillow are installed.")
    if status != 0:
        raise MediaError((TOO_LARGE if status in (formats.TOO_LARGE, None) else UNREADABLE)[job])
    return output
