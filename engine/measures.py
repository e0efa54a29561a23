"""Figures with their 95% intervals."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

RESAMPLES = 1000
Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Measure:
    name: str
    value: float
    low: float
    high: float
    count: int
    percent: bool = False

    def __str__(self) -> str:
        if self.percent:
            return f"{self.value:.1f}% ({self.low:.1f} to {self.high:.1f})"
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def wilson(hits: int, count: int) -> tuple[float, float]:
    """The interval of a share. Unlike the normal one, it holds near 0 and 1."""
    if not count:
        return 0.0, 1.0
    centre = (hits + Z**2 / 2) / (count + Z**2)
    half = Z * math.sqrt(hits * (count - hits) / count + Z**2 / 4) / (count + Z**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def share(name: str, outcomes: Sequence[bool]) -> Measure:
    hits, count = sum(map(bool, outcomes)), len(outcomes)
    low, high = wilson(hits, count)
    return Measure(name, 100 * hits / max(1, count), 100 * low, 100 * high, count, percent=True)


def bootstrapped(name: str, statistic: Callable[..., float], *columns: Sequence[float], seed: int = 0) -> Measure:
    """Rows are resampled whole. A resample on which the statistic is undefined is left out."""
    from scipy.stats import bootstrap  # a second to import, which the bot need not spend

    table = np.array(columns, dtype=float)
    rows = table.shape[1]
    with warnings.catch_warnings(action="ignore"):
        value = float(statistic(*table))
        resampled = np.array([value])
        if rows > 1:
            how = {"paired": True, "vectorized": False, "method": "percentile", "rng": seed, "batch": 50}
            resampled = bootstrap(tuple(table), statistic, n_resamples=RESAMPLES, **how).bootstrap_distribution
    defined = resampled[~np.isnan(resampled)]
    low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (math.nan, math.nan)
    return Measure(name, value, float(low), float(high), rows)
