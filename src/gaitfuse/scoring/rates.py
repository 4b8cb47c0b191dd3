"""Error rates with intervals that allow for one person's walks being alike."""

from dataclasses import dataclass

import numpy as np

_Z = 1.96


@dataclass(frozen=True)
class Rate:
    count: int
    total: int
    percent: float
    low: float
    high: float
    """The 95% interval, in per cent."""

    def __str__(self) -> str:
        return f"{self.percent:.1f}% ({self.low:.0f}–{self.high:.0f}), {self.count} of {self.total}"


def measure_rate(happened: np.ndarray, people: np.ndarray) -> Rate | None:
    """Wilson's interval with each person as one trial, so that few people cannot look certain. None without walks."""
    if not len(happened):
        return None
    share, trials = float(np.mean(happened)), len(np.unique(people))
    middle = share + _Z**2 / (2 * trials)
    half = _Z * (share * (1 - share) / trials + _Z**2 / (4 * trials**2)) ** 0.5
    low, high = (100 * bound / (1 + _Z**2 / trials) for bound in (middle - half, middle + half))
    return Rate(int(np.sum(happened)), len(happened), 100 * share, max(low, 0.0), min(high, 100.0))
