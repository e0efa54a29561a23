import resource
import sys
from collections.abc import Sequence
from statistics import median


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def spread(seconds: Sequence[float]) -> str:
    ordered = sorted(seconds)
    return f"median {median(ordered):.2f} s, 95th percentile {ordered[int(0.95 * len(ordered))]:.2f} s"
