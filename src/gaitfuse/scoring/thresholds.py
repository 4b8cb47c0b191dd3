"""How near a walk must be to be named, so that strangers are named at a chosen rate (the FPIR).

The logarithm of a stranger's distance to an enrolled person is taken to be logistic. The runner-up is a cohort of one:
a change of camera or clothes moves a walk away from everybody, so its distance partly stands in for the typical one.
"""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.resources import files
from numbers import Real
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, TypeAdapter

from gaitfuse.errors import GaitfuseError
from gaitfuse.settings import Settings

FALSE_NAMES = 0.03
MIN_FALSE_NAMES, MAX_FALSE_NAMES = 0.0001, 0.25
SHIPPED_FILE = "thresholds.json"
_WALKS_EXPONENT = 0.5  # a person's walks are so alike that n of them draw as many strangers as √n people
_FEW_DIMENSIONS = 25  # what an adapted site is taken to have where that is not known, as a dozen people give
_MOST_DIMENSIONS = 64  # no real site has shown that more keep strangers further away
_TINY = 1e-12

Cohort = Literal["no cohort", "same camera", "other camera"]
"""`same camera` includes cameras without names. `no cohort`: nobody else is enrolled in the nearest walk's domain."""


class Situation(NamedTuple):
    """What decides how near strangers come."""

    adapted: bool
    probe_kind: str
    enrolled_kind: str
    cohort: Cohort

    @property
    def key(self) -> str:
        if self.adapted:
            return f"{self.probe_kind}, adapted" + ("" if self.cohort == "no cohort" else f", {self.cohort}")
        return f"{self.probe_kind} against {self.enrolled_kind}, {self.cohort}"

    @property
    def cohort_weight(self) -> float:
        """Across cameras only the ratio to the runner-up counts, until adapting has taken the cameras' means away."""
        if self.cohort == "no cohort":
            return 0.0
        return 0.3 if self.adapted else {"same camera": 0.4, "other camera": 1.0}[self.cohort]


@dataclass(frozen=True)
class Evidence:
    """For probes in one situation, what the decision rests on. Each array is (probe,)."""

    situation: Situation
    people: int
    distance: np.ndarray
    runner_up: np.ndarray
    """The next person's distance: infinite in a gallery of one."""
    walks: np.ndarray
    runner_up_walks: np.ndarray
    dimensions: float | None = None
    """As `Adaptation.dimensions`."""

    def without_cohort(self) -> "Evidence":
        return replace(self, situation=self.situation._replace(cohort="no cohort"))

    def typical(self, centre: float) -> np.ndarray:
        """The log distance that the nearest person's is judged against."""
        weight = self.situation.cohort_weight
        if not weight:
            return np.full(len(self.distance), centre)
        runner_up = np.log(np.maximum(self.runner_up, _TINY))
        if weight < 1:  # where no camera can explain it, a far runner-up is an unusual person, and proves nothing
            runner_up = np.minimum(runner_up, centre)
        return weight * runner_up + (1 - weight) * centre

    def spreads_needed(self, false_names: float) -> np.ndarray:
        """By how many spreads the nearest person must be nearer than `typical`."""
        weight = self.situation.cohort_weight
        more_walks = np.log(self.walks) - weight * np.log(np.minimum(self.walks, self.runner_up_walks))
        needed = _WALKS_EXPONENT * more_walks - _null_quantile(self.people, weight, false_names)
        if self.dimensions is None:
            return needed
        # Cosines in n dimensions have a deviation of 1 / √n. A site's own n is trusted halfway, in the logarithm.
        return needed * (_FEW_DIMENSIONS / min(self.dimensions, _MOST_DIMENSIONS)) ** 0.25

    def spread_to_refuse(self, centre: float, false_names: float) -> np.ndarray:
        """The least spread at which each probe is not named."""
        return (self.typical(centre) - np.log(np.maximum(self.distance, _TINY))) / self.spreads_needed(false_names)


class StrangerModel(Settings):
    """The logistic distribution of the log distance from a stranger to a person who has one walk."""

    centre: float
    spread: NonNegativeFloat

    def limits(self, evidence: Evidence, false_names: float) -> np.ndarray:
        return np.exp(evidence.typical(self.centre) - self.spread * evidence.spreads_needed(false_names))


class LogNormalThreshold(NamedTuple):
    """As format version 1 of galleries and models stores one: for any camera, and without a cohort."""

    centre: float
    spread: float

    def limit(self, people: int, false_names: float) -> float:
        return float(np.exp(self.centre + self.spread * NormalDist().inv_cdf(1 - (1 - false_names) ** (1 / people))))


class Thresholds(Settings):
    """All that is known of one model's distances."""

    strangers: dict[str, StrangerModel] = {}
    """By `Situation.key`."""
    one_camera_gap: dict[str, PositiveFloat] = {}
    any_camera_gap: dict[str, PositiveFloat] = {}
    """By kind of walk: a distance by which one person's walks are almost never apart."""

    def stranger_distance(self, kind: str) -> float:
        """How far apart two people's walks on one camera typically are; 0 where that is not known."""
        strangers = self.strangers.get(Situation(False, kind, kind, "same camera").key)
        return float(np.exp(strangers.centre)) if strangers else 0.0


THRESHOLDS_BY_MODEL = TypeAdapter(dict[str, Thresholds])


@cache
def shipped_thresholds(fingerprint: str) -> Thresholds:
    """Empty for a model that has none. `tools/calibrate_default.py` writes the file."""
    shipped = THRESHOLDS_BY_MODEL.validate_json((files(__package__) / SHIPPED_FILE).read_bytes())
    return shipped.get(fingerprint, Thresholds())


def check_false_names(rate: float) -> float:
    if not isinstance(rate, Real) or not MIN_FALSE_NAMES <= rate <= MAX_FALSE_NAMES:
        raise GaitfuseError(
            f"`false_names` is a share from {MIN_FALSE_NAMES} to {MAX_FALSE_NAMES}, such as 0.03 for 3%, not {rate!r}"
        )
    return float(rate)


@lru_cache(1024)
def _null_quantile(people: int, weight: float, rate: float) -> float:
    """Of `smallest - weight * next smallest`, over as many standard logistic draws as there are people."""
    if weight == 0:
        return float(np.log(np.expm1(-np.log1p(-rate) / people)))
    smallest, step = np.linspace(-45, 15, 601, retstep=True)
    limits = np.linspace(-30, 0, 61)
    others_above = np.maximum(smallest, (smallest - limits[:, None]) / weight)
    log_density = np.log(people) + smallest - 2 * np.logaddexp(0, smallest)
    chances = np.exp(log_density - (people - 1) * np.logaddexp(0, others_above)).sum(1) * step
    return float(np.interp(np.log(rate), np.log(chances), limits))
