"""A gallery's errors on labelled walks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gaitfuse.scoring.rates import Rate, measure_rate

OUTCOMES = ("right", "wrong", "unknown", "strangers_named", "strangers_unknown", "no_walk")
TRADE_OFF_RATES = (0.001, 0.003, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.25)


class TestedWalk(NamedTuple):
    person: str
    camera: str
    is_enrolled: bool
    answers: dict[float, str | None] | None
    """At each rate of false names. None for a recording in which no walk was found."""

    def outcome(self, false_names: float) -> str:
        if self.answers is None:
            return "no_walk"
        answer = self.answers[false_names]
        if not self.is_enrolled:
            return "strangers_unknown" if answer is None else "strangers_named"
        if answer is None:
            return "unknown"
        return "right" if answer == self.person else "wrong"


@dataclass(frozen=True)
class OperatingPoint:
    """The rates at one setting of `false_names`. Each is None where no walk could show it."""

    false_names: float
    right: Rate | None
    wrong: Rate | None
    """These two are of enrolled people's walks, and a recording that gave no walk counts as one."""
    strangers_named: Rate | None
    """Of strangers' walks. A recording that gave none is left out, so that it cannot flatter the rate."""


@dataclass(frozen=True)
class ErrorRates:
    rates: OperatingPoint
    totals: dict[str, int]
    """The count of each of `OUTCOMES`."""
    people: dict[str, dict[str, int]]
    cameras: dict[str, dict[str, int]]
    """The same for each person and each camera. A camera without a name is under the empty text."""
    trade_off: list[OperatingPoint]
    poor_walks: int
    """Those that could not be judged. They count as unknown."""
    enrolled_walks: int
    """Those left out because they are themselves enrolled."""


def count_errors(walks: Sequence[TestedWalk], false_names: float, poor: int, enrolled: int) -> ErrorRates:
    totals, people, cameras = (
        Counter[str](),
        defaultdict[str, Counter[str]](Counter),
        defaultdict[str, Counter[str]](Counter),
    )
    for walk in walks:
        for counts in (totals, people[walk.person], cameras[walk.camera]):
            counts[walk.outcome(false_names)] += 1
    return ErrorRates(
        _operating_point(walks, false_names),
        _in_order(totals),
        {name: _in_order(people[name]) for name in sorted(people)},
        {name: _in_order(cameras[name]) for name in sorted(cameras)},
        [_operating_point(walks, rate) for rate in sorted({*TRADE_OFF_RATES, false_names})],
        poor,
        enrolled,
    )


def _in_order(counts: Counter[str]) -> dict[str, int]:
    return {outcome: counts[outcome] for outcome in OUTCOMES}


def _operating_point(walks: Sequence[TestedWalk], false_names: float) -> OperatingPoint:
    def rate(outcome: str, among: list[TestedWalk]) -> Rate | None:
        happened = np.array([walk.outcome(false_names) == outcome for walk in among])
        return measure_rate(happened, np.array([walk.person for walk in among]))

    known = [walk for walk in walks if walk.is_enrolled]
    strangers = [walk for walk in walks if not walk.is_enrolled and walk.answers is not None]
    return OperatingPoint(false_names, rate("right", known), rate("wrong", known), rate("strangers_named", strangers))
