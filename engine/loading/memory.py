"""How much memory there is. It needs no torch."""

from contextlib import suppress
from pathlib import Path

import psutil

CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def installed_bytes() -> float:
    limits = [psutil.virtual_memory().total]
    for file in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(file.read_text()))
    return float(min(limits))


def bytes_for_this_process() -> float:
    return min(installed_bytes(), psutil.virtual_memory().available + psutil.Process().memory_info().rss)


def bytes_left() -> float:
    return bytes_for_this_process() - psutil.Process().memory_info().rss
