"""What varies: from person to person, from outfit to outfit, and from walk to walk.

Body lengths are shares of stature, angles are radians, and the camera's lengths are metres.
"""

import json
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.random import Generator

_MOTION = json.loads(files(__package__).joinpath("motion.json").read_text())
MEAN_CURVES, HURRY_CURVES, _CURVE_COMPONENTS = (np.array(_MOTION[name]) for name in ("mean", "hurry", "components"))
# A segment's resting angle holds the error of placing markers: it tips the legs forwards, and spreads people apart.
MEAN_CURVES[:3, 0] -= 0.04
_CURVE_COMPONENTS[..., 0] *= [0.5, 0.5, 0.5, 0.8, 0.8]


class Traits(dict[str, np.ndarray]):
    """Named arrays with a row for each person, walk or frame, so that many are simulated at once."""

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def rows(self, indices: Any) -> "Traits":
        return Traits({name: values[indices] for name, values in self.items()})

    def replaced(self, where: np.ndarray, other: "Traits") -> "Traits":
        return Traits(self | {name: np.where(where, values.T, self[name].T).T for name, values in other.items()})


class _Dice:
    def __init__(self, rng: Generator, count: int) -> None:
        self.rng, self.count = rng, count

    def normal(self, mean: Any, deviation: Any, *shape: int) -> np.ndarray:
        return mean + deviation * self.rng.standard_normal((self.count, *shape)).clip(-2.5, 2.5)

    def factor(self, deviation: float, *shape: int) -> np.ndarray:
        return np.exp(self.normal(0, deviation, *shape))

    def between(self, low: float, high: float, *shape: int) -> np.ndarray:
        return self.rng.uniform(low, high, (self.count, *shape))

    def chance(self, probability: Any, *shape: int) -> np.ndarray:
        return self.rng.random((self.count, *shape)) < probability


def draw_people(rng: Generator, count: int) -> Traits:
    """What identifies a person. Proportions centre on Drillis and Contini's."""
    dice = _Dice(rng, count)
    bulk, taper = 0.97 * dice.factor(0.11), dice.normal(0, 1)  # taper: wide shoulders and narrow hips, or the reverse
    stature = dice.normal(1.72 + 0.04 * taper, 0.07)
    curves = np.tensordot(dice.normal(0, 1.25, len(_CURVE_COMPONENTS)), _CURVE_COMPONENTS, 1)
    return Traits(
        stature=stature,
        thigh=dice.normal(0.232, 0.008),
        shank=dice.normal(0.232, 0.008),
        foot=dice.normal(0.142, 0.007),
        trunk=dice.normal(0.305, 0.01),
        neck=dice.normal(0.112, 0.008),
        upper_arm=dice.normal(0.172, 0.007),
        forearm=dice.normal(0.146, 0.007),
        head=1.02 * dice.factor(0.05) * (1.72 / stature) ** 0.7,
        shoulder_width=dice.normal(0.103 + 0.005 * taper, 0.005) * bulk**0.4,
        shoulder_drop=dice.normal(0.02, 0.007),
        hip_width=dice.normal(0.05 - 0.002 * taper, 0.003) * bulk**0.5,
        chest=np.array([0.07, 0.088]) * dice.factor(0.06, 2) * bulk[:, None],
        waist=np.array([0.063, 0.081]) * dice.factor(0.07, 2) * bulk[:, None] ** 1.4,
        seat=np.array([0.068, 0.098]) * dice.factor(0.05, 2) * (bulk**0.9 * np.exp(-0.04 * taper))[:, None],
        leg_girth=dice.factor(0.06, 3) * bulk[:, None] ** 0.8,
        arm_girth=dice.factor(0.07) * bulk,
        lean=dice.normal(0.025, 0.04),
        stoop=dice.normal(0.12, 0.12),
        head_forward=dice.normal(0.25, 0.16),
        sway_back=dice.normal(0.006, 0.007),
        side_lean=dice.normal(0, 0.015),
        curves=MEAN_CURVES + curves,
        swing=dice.factor(0.024, 2),
        arm_swing=0.9 * dice.factor(0.3)[:, None] * dice.factor(0.2, 2),
        arm_spread=dice.normal(0.12, 0.04)[:, None] + dice.normal(0, 0.015, 2),
        forearm_spread=dice.normal(0.07, 0.09)[:, None] + dice.normal(0, 0.03, 2),
        step_width=dice.normal(0.034, 0.009),
        knee_width=dice.normal(0, 0.006),
        toe_out=dice.normal(0.12, 0.1)[:, None] + dice.normal(0, 0.04, 2),
        sway=0.012 * dice.factor(0.35),
        roll=dice.normal(0.015, 0.015),
        hip_turn=0.08 * dice.factor(0.35),
        shoulder_turn=0.07 * dice.factor(0.45),
        stride_seconds=dice.normal(1.08, 0.07),
    )


def describe(people: Traits) -> np.ndarray:
    """(person, trait): what identifies each, in standard deviations from the average person."""
    mean, deviation = _population()
    return ((_as_numbers(people) - mean) / deviation).astype(np.float32)


def _as_numbers(people: Traits) -> np.ndarray:
    first_harmonics = people.curves[..., [0, 1, 2, 5, 6]]  # the higher ones are too slight to see
    return np.hstack([values.reshape(len(values), -1) for values in (people | {"curves": first_harmonics}).values()])


@cache
def _population() -> tuple[np.ndarray, np.ndarray]:
    numbers = _as_numbers(draw_people(np.random.default_rng(0), 4000))
    return numbers.mean(0), numbers.std(0).clip(1e-6)  # the term that defines the phase is zero for all


def count_traits() -> int:
    return len(_population()[0])


def draw_outfits(rng: Generator, count: int) -> Traits:
    dice = _Dice(rng, count)
    coat = dice.chance(0.45)
    return Traits(
        padding=np.where(coat, dice.between(0.008, 0.03), dice.between(0.002, 0.012)),
        drape=np.where(coat, dice.between(0.6, 1), dice.between(0, 0.9)),
        slack=np.where(coat, 0.028, 0.008) * dice.between(0, 1) ** 1.5,
        hang=dice.normal(0, 0.5),
        hem=np.where(dice.chance(np.where(coat, 0.45, 0.1)), dice.between(0.06, 0.27), dice.between(-0.02, 0.07)),
        flare=dice.between(-0.004, 0.016),
        collar=coat * dice.between(0, 0.025),
        hood=coat * dice.chance(0.4) * dice.between(0.03, 0.055),
        hood_up=coat * dice.chance(0.12) * dice.between(0.008, 0.02),
        trousers=dice.between(0, 1) ** 2 * 0.016,
        cuffs=dice.between(0, 1) ** 2 * 0.02,
        shoes=dice.between(0.016, 0.027),
        hair=dice.between(0, 1) ** 2 * 0.012,
        long_hair=dice.chance(0.3) * dice.between(0.04, 0.15),
        bun=dice.chance(0.12) * dice.between(0.015, 0.035),
    )


def draw_manners(rng: Generator, count: int) -> Traits:
    """How one walk differs from the same person's next: pace, and what the hands do."""
    dice = _Dice(rng, count)
    hands = rng.choice(5, count, p=[0.72, 0.08, 0.08, 0.06, 0.06])[:, None]
    one_side = np.eye(2, dtype=bool)[rng.integers(2, size=count)]
    return Traits(
        hurry=dice.normal(0.2, 0.45),
        drift=np.tensordot(dice.normal(0, 0.4, len(_CURVE_COMPONENTS)), _CURVE_COMPONENTS, 1),
        arm_vigour=dice.factor(0.15)[:, None] * dice.factor(0.12, 2),
        slouch=dice.normal(0, 0.02),
        gaze=dice.normal(0, 0.1),
        calling=(hands == 1) & one_side,
        texting=(hands == 2) & (one_side | dice.chance(0.6)[:, None]),
        pockets=(hands == 3) & (one_side | dice.chance(0.7)[:, None]),
        handbag=((hands == 4) & one_side) * dice.between(0.04, 0.09)[:, None],
        backpack=dice.chance(0.14) * dice.between(0.035, 0.08),
        start=dice.between(0, 2 * np.pi),
        wobble=dice.between(0, 2 * np.pi, 3),
    )


def draw_cameras(rng: Generator, count: int) -> Traits:
    """From level and far to steep and close. At an `azimuth` of 0 the walker comes towards the camera."""
    dice = _Dice(rng, count)
    distance = 2.3 * dice.between(1, 2) ** 2.6
    return Traits(
        azimuth=dice.between(0, 2 * np.pi),
        distance=distance,
        elevation=np.where(dice.chance(0.3), dice.between(0.8, 1.8), dice.between(1.8, 3.4)),
        camera_roll=dice.normal(0, 0.045),
        squeeze=dice.factor(0.025),
        aim=dice.normal(0, 0.2),
    )


def draw_flaws(rng: Generator, count: int) -> Traits:
    """The errors of a segmenter (smooth as a network's, or ragged as background subtraction's) and a pose model."""
    dice = _Dice(rng, count)
    ragged = dice.chance(0.22)
    assured = dice.chance(0.5)  # some pose models score only whether a limb is in sight, and others how sure they are
    return Traits(
        blur=np.where(ragged, dice.between(0.4, 1.0), dice.between(0.7, 1.9)),
        stretch=np.where(ragged, 1, dice.between(1, 1.6)),
        threshold=dice.between(0.3, 0.52),
        ripple=dice.between(0.02, 0.12),
        grain=ragged * dice.between(0.05, 0.22),
        holes=ragged * dice.between(0, 1) ** 2,
        camouflage=ragged * dice.chance(0.35) * dice.between(0.3, 1),
        camouflage_top=0.02 + 0.7 * dice.between(0, 1) ** 2,
        camouflage_height=0.07 + 0.28 * dice.between(0, 1) ** 2,
        shadow=ragged * dice.chance(0.4) * dice.between(0.03, 0.25),
        cut_off=dice.chance(0.2) * dice.between(0.05, 0.8),
        cut_late=dice.chance(0.5),
        jitter=0.005 * dice.factor(0.4),
        joint_bias=dice.normal(0, 0.005, 17, 2),
        hip_offset=dice.normal(np.array([0.005, -0.027]), 0.005, 2),
        confidence=np.where(assured[:, None], 1, dice.between(0.75, 1)[:, None] + dice.normal(0, 0.04, 17)),
        assured=assured,
        doubt=np.where(assured, dice.between(0.8, 2), dice.between(0, 1)),
        guessing=dice.between(0, 0.6),
        leg_swaps=dice.between(0, 0.08),
    )
