"""Where a model runs, and in which number format."""

import gc
import platform
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from engine.errors import EngineError

_OUT_OF_MEMORY = ("MPS backend out of memory", "DefaultCPUAllocator: can't allocate memory")
PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA, DISPLAY_CLASS = "0x10de", "0x03"
TOO_OLD = (
    "This machine's NVIDIA card is not used, since it is older than this build of torch supports. Install the build "
    "for CUDA 12.6 from pytorch.org, or run a model on the card with Ollama: see docs/own-model.md."
)


@dataclass(frozen=True)
class Placement:
    device: str
    dtype: torch.dtype

    def __str__(self) -> str:
        return f"{self.device}, {str(self.dtype).removeprefix('torch.')}"


# Weights that are stored in float32 stay mapped from their file. Most of an encoder's are words that are never used.
MAPPED = Placement("cpu", torch.float32)


def is_out_of_memory(error: Exception) -> bool:
    """MPS and the CPU raise a plain RuntimeError."""
    plainly = isinstance(error, RuntimeError) and any(one in str(error) for one in _OUT_OF_MEMORY)
    return plainly or isinstance(error, torch.OutOfMemoryError | MemoryError)


@contextmanager
def unless_out_of_memory() -> Iterator[None]:
    """For work that only saves time later."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def free_bytes(device: str) -> float:
    """On an accelerator. A Mac makes room by compressing, so what counts there is the share that Metal may take."""
    if device == "mps":
        return float(torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return float(torch.cuda.mem_get_info(device)[0] + unused)


def place(device: str = "auto") -> Placement:
    """Resolve the `device` setting. Half precision is used only where the hardware has it."""
    if device == "auto":
        device = (
            "cuda"
            if torch.cuda.is_available() and not _is_too_old("cuda")
            else "mps"
            if torch.mps.is_available()
            else "cpu"
        )
    if device == "cpu":
        native = torch.cpu.get_capabilities().get("avx512_bf16", False)
        return Placement(device, torch.bfloat16 if native else torch.float32)
    if device == "mps" and torch.mps.is_available():
        return Placement(device, torch.float16)
    if device.startswith("cuda") and (torch.device(device).index or 0) < torch.cuda.device_count():
        if _is_too_old(device):
            raise EngineError(TOO_OLD)
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return Placement(device, torch.bfloat16 if native else torch.float16)
    raise EngineError(f'This machine has no "{device}" device. Set device = "auto" under [engine].')


def unused_accelerator() -> str:
    """What to install, if this machine has a GPU that torch cannot reach."""
    if torch.cuda.is_available() or torch.mps.is_available():
        return TOO_OLD if torch.cuda.is_available() and _is_too_old("cuda") else ""
    if platform.system() == "Darwin" and "ARM64" in platform.version():  # the kernel's, so also under Rosetta
        return (
            "This Mac's GPU is not used. That takes macOS 14 or later, and a Python built for arm64: "
            "`brew install python`, delete .venv, and run `make run` again."
        )
    has_driver = bool(shutil.which("nvidia-smi"))
    if not (has_driver or any(map(_is_nvidia_card, PCI_DEVICES.glob("*")))):
        return ""
    steps = []
    if not torch.version.cuda:
        wheel = f"torch=={torch.__version__.partition('+')[0]} --index-url https://download.pytorch.org/whl/cu130"
        steps.append(f"Install torch's CUDA build: `{sys.executable} -m pip install --force-reinstall {wheel}`.")
    if torch.version.cuda or not has_driver:
        steps.append(
            f"Install an NVIDIA driver for CUDA {torch.version.cuda or '13.0'} or later, which `nvidia-smi` then shows "
            "(on Ubuntu: `sudo ubuntu-drivers install`). In Docker, pass `--gpus all`."
        )
    return " ".join(["This machine's NVIDIA card is not used.", *steps])


def _is_too_old(device: str) -> bool:
    """torch finds such a card, but has no code for it. The builds for CUDA 13 leave out the GTX 10 series."""
    built_for = [int(number) for name in torch.cuda.get_arch_list() for number in re.findall(r"^sm_(\d+)", name)]
    if not built_for:
        return False
    major, minor = torch.cuda.get_device_capability(device)
    return major * 10 + minor < min(built_for)


def _is_nvidia_card(device: Path) -> bool:
    return (device / "vendor").read_text().strip() == NVIDIA and (device / "class").read_text().startswith(
        DISPLAY_CLASS
    )
