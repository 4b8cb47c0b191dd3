"""Error rates at a threshold on the distance: for verifying pairs, and for identifying among strangers.

Every rate is a fraction. A rate is `None` where there are too few trials to measure it.
"""

from typing import NamedTuple

import numpy as np


def _allowed_errors(rate: float, trials: int) -> int:
    return int(round(rate * trials, 6))  # 0.03 * 100 is a little under 3


class PairCounts(NamedTuple):
    """Histograms of the distances of probe and gallery pairs, on the same ascending bins."""

    genuine: np.ndarray
    impostor: np.ndarray

    def det_curve(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The false accept rate and the false reject rate as the threshold rises."""
        if not self.genuine.any() or not self.impostor.any():
            return None
        accepted = np.r_[0, self.impostor.cumsum()] / self.impostor.sum()
        return accepted, 1 - np.r_[0, self.genuine.cumsum()] / self.genuine.sum()

    def equal_error_rate(self) -> float | None:
        if (curve := self.det_curve()) is None:
            return None
        accepted, rejected = curve
        return float(np.interp(0, accepted - rejected, accepted))

    def true_accept_rate(self, false_accept_rate: float) -> float | None:
        """At the highest threshold that accepts no more than this share of the impostor pairs."""
        allowed = _allowed_errors(false_accept_rate, int(self.impostor.sum()))
        if not allowed or not self.genuine.any():
            return None
        return float(self.genuine[self.impostor.cumsum() <= allowed].sum() / self.genuine.sum())


class Searches(NamedTuple):
    """Each search is used twice: as it is, and as a stranger's, with the probe's own person out of the gallery."""

    mated: np.ndarray
    """For each search whose person is in the gallery, the distance to them if they rank first, or else infinity."""
    non_mated: np.ndarray
    """For each search, the distance to the nearest other person."""

    def identification_rate(self, false_positive_rate: float) -> float | None:
        """The share named rightly at the highest threshold that names no more than this share of strangers."""
        allowed = _allowed_errors(false_positive_rate, len(self.non_mated))
        if not allowed or not len(self.mated):
            return None
        return float(np.mean(self.mated < np.partition(self.non_mated, allowed)[allowed]))

    def det_curve(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The false positive and the false negative identification rates as the threshold rises."""
        if not len(self.mated) or not len(self.non_mated):
            return None
        thresholds, counts = np.unique(self.non_mated, return_counts=True)
        named = np.searchsorted(np.sort(self.mated), np.append(thresholds, np.inf))
        return np.r_[0, counts.cumsum()] / len(self.non_mated), 1 - named / len(self.mated)
