"""Fitting the threshold to known people, each of whom in turn plays a stranger to the rest."""

from dataclasses import dataclass

import numpy as np

from gaitfuse.gallery.index import Index
from gaitfuse.models.card import Threshold

FEWEST_PEOPLE = 3
_MOST_PROBES = 300


@dataclass(frozen=True)
class Calibration:
    """Rates are per cent, on the walks that the threshold was fitted to. Two need a second walk of someone."""

    threshold: float
    people: int
    probes: int
    strangers_named: float
    recognised: float | None
    misnamed: float | None


def fit_threshold(stranger_distances: np.ndarray) -> Threshold:
    """A log-normal through the nearer half of the distances, since only near strangers are ever named."""
    near, middle = np.log(np.maximum(np.percentile(stranger_distances, (6.68, 50)), 1e-12))  # 1.5 deviations apart
    return Threshold(centre=middle, spread=(middle - near) / 1.5)


def calibrate(index: Index) -> tuple[Threshold, Calibration]:
    count, people = len(index.numbers), len(index.names)
    rows = np.random.default_rng(0).choice(count, min(count, _MOST_PROBES), replace=False)
    distances = np.array([index.search(index.embeddings[row], without=row)[1] for row in rows])  # (probe, person)
    is_own = index.people[rows, None] == np.arange(people)
    own, others = distances[is_own], distances[~is_own].reshape(len(rows), people - 1)
    # New strangers come nearer than a fit to the enrolled foretells, and the more so the fewer those are.
    fitted = fit_threshold(others)
    threshold = Threshold(centre=fitted.centre, spread=fitted.spread * (1.2 + 7 / people**2))
    limit, nearest_other, has_another = threshold.distance(people), others.min(1), np.isfinite(own)

    def rate(happened: np.ndarray) -> float | None:
        return 100 * float(happened[has_another].mean()) if has_another.any() else None

    strangers_named = 100 * float(np.mean(nearest_other <= threshold.distance(people - 1)))
    recognised, misnamed = (own <= limit) & (own < nearest_other), (nearest_other <= limit) & (nearest_other <= own)
    return threshold, Calibration(limit, people, len(rows), strangers_named, rate(recognised), rate(misnamed))
