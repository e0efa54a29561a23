"""A larger model that suits this machine, by the memory of its GPU."""

import platform
import subprocess
from contextlib import suppress

from engine.loading.memory import installed_bytes

# Ollama's names for Google's Gemma 4, by the gigabytes that each needs in 4 bits, with room for a chat.
MODELS = {23: "gemma4:31b", 19: "gemma4:26b", 10: "gemma4:12b"}
MAC_SHARE = 2 / 3  # of its memory, which the GPU may use


def suggestion(then: str = "`staytrue init --look`") -> str:
    """Empty without a large GPU, since a larger model on a CPU keeps people waiting."""
    gigabytes = _gpu_bytes() / 1e9
    if not (model := next((name for needed, name in MODELS.items() if gigabytes >= needed), "")):
        return ""
    return (
        f"This machine's GPU has about {gigabytes:.0f} GB, which should hold a much larger model than the default. "
        f"To try one, install Ollama, run `ollama pull {model}`, then {then}. "
        "We have not run that model ourselves."
    )


def _gpu_bytes() -> float:
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return installed_bytes() * MAC_SHARE
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
        return max(map(int, subprocess.check_output(query, text=True, timeout=10).split())) * 2**20
    return 0
