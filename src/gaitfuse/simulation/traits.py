"""Sampling what varies: from person to person, from outfit to outfit, and from walk to walk.

The order of the draws decides what a seed gives, so changing it needs a new `config.VERSION`.
"""

import json
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.random import Generator

from gaitfuse.simulation.config import Cameras, Motion, Outfits, Population, PoseModels, Segmenters, Walks
from gaitfuse.simulation.distributions import Chance, Sampler
from gaitfuse.walk import JOINTS

# Each limb segment's angle over a stride, as Fourier terms: (segment, term).
_MOTION = json.loads(files(__package__).joinpath("motion.json").read_text())
MEAN_CURVES, SPEED_CURVES, _CURVE_COMPONENTS = (np.array(_MOTION[name]) for name in ("mean", "speed", "components"))
MEAN_CURVES[:3, 0] -= Motion.leg_rest_error
_CURVE_COMPONENTS[..., 0] *= Motion.rest_spread_kept


class Traits(dict[str, np.ndarray]):
    """Named arrays with a row for each person, walk or frame, so that many are simulated at once."""

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def rows(self, indices: Any) -> "Traits":
        return Traits({name: values[indices] for name, values in self.items()})

    def replaced(self, where: np.ndarray, other: "Traits") -> "Traits":
        """With the values of `other` in the rows that `where` flags."""
        return Traits(self | {name: np.where(where, values.T, self[name].T).T for name, values in other.items()})


def sample_people(rng: Generator, count: int) -> Traits:
    """What identifies a person."""
    sample, config = Sampler(rng, count), Population
    bulk, taper = sample(config.bulk), sample(config.taper)
    growth = {name: bulk**power for name, power in config.bulk_powers.items()}
    stature = sample(config.stature.shifted(config.stature_per_taper * taper))
    curves = np.tensordot(sample(config.curve_weights, len(_CURVE_COMPONENTS)), _CURVE_COMPONENTS, 1)
    shoulder_width = config.shoulder_width.shifted(config.shoulder_width_per_taper * taper)
    hip_width = config.hip_width.shifted(config.hip_width_per_taper * taper)
    return Traits(
        stature=stature,
        thigh=sample(config.thigh),
        shank=sample(config.shank),
        foot=sample(config.foot),
        trunk=sample(config.trunk),
        neck=sample(config.neck),
        upper_arm=sample(config.upper_arm),
        forearm=sample(config.forearm),
        head=sample(config.head) * (config.stature.mean / stature) ** config.head_shrinkage,
        shoulder_width=sample(shoulder_width) * growth["shoulder_width"],
        shoulder_drop=sample(config.shoulder_drop),
        hip_width=sample(hip_width) * growth["hip_width"],
        chest=sample(config.chest, 2) * bulk[:, None],
        waist=sample(config.waist, 2) * growth["waist"][:, None],
        seat=sample(config.seat, 2) * (growth["seat"] * np.exp(config.seat_per_taper * taper))[:, None],
        leg_girth=sample(config.leg_girth, 3) * growth["leg_girth"][:, None],
        arm_girth=sample(config.arm_girth) * bulk,
        lean=sample(config.lean),
        stoop=sample(config.stoop),
        head_forward=sample(config.head_forward),
        sway_back=sample(config.sway_back),
        side_lean=sample(config.side_lean),
        curves=MEAN_CURVES + curves,
        leg_swing=sample(config.leg_swing, 2),
        arm_swing=sample(config.arm_swing, 1) * sample(config.arm_swing_asymmetry, 2),
        arm_spread=sample(config.arm_spread, 1) + sample(config.arm_spread_asymmetry, 2),
        forearm_spread=sample(config.forearm_spread, 1) + sample(config.forearm_spread_asymmetry, 2),
        step_width=sample(config.step_width),
        knee_width=sample(config.knee_width),
        toe_out=sample(config.toe_out, 1) + sample(config.toe_out_asymmetry, 2),
        sway=sample(config.sway),
        roll=sample(config.roll),
        hip_turn=sample(config.hip_turn),
        shoulder_turn=sample(config.shoulder_turn),
        stride_seconds=sample(config.stride_seconds),
    )


def standardise(people: Traits) -> np.ndarray:
    """(person, trait): what identifies each, in standard deviations from the average person."""
    mean, deviation = _population_statistics()
    return ((_as_vectors(people) - mean) / deviation).astype(np.float32)


def _as_vectors(people: Traits) -> np.ndarray:
    first_harmonics = people.curves[..., [0, 1, 2, 5, 6]]  # the higher ones are too slight to see
    return np.hstack([values.reshape(len(values), -1) for values in (people | {"curves": first_harmonics}).values()])


@cache
def _population_statistics() -> tuple[np.ndarray, np.ndarray]:
    vectors = _as_vectors(sample_people(np.random.default_rng(0), 4000))
    return vectors.mean(0), vectors.std(0).clip(1e-6)  # the term that defines the phase is zero for all


def count_traits() -> int:
    return len(_population_statistics()[0])


def sample_outfits(rng: Generator, count: int) -> Traits:
    sample, config = Sampler(rng, count), Outfits
    coat = sample(config.coat)
    is_long = Chance(np.where(coat, config.long_coat_chance, config.long_shirt_chance))
    return Traits(
        padding=np.where(coat, sample(config.coat_padding), sample(config.shirt_padding)),
        drape=np.where(coat, sample(config.coat_drape), sample(config.shirt_drape)),
        slack=np.where(coat, config.most_coat_slack, config.most_shirt_slack) * sample(config.slack),
        hang=sample(config.hang),
        hem=np.where(sample(is_long), sample(config.long_hem), sample(config.short_hem)),
        flare=sample(config.flare),
        collar=coat * sample(config.collar),
        hood=coat * sample(config.hood),
        hood_up=coat * sample(config.hood_up),
        trousers=sample(config.trousers),
        cuffs=sample(config.cuffs),
        shoes=sample(config.shoes),
        hair=sample(config.hair),
        long_hair=sample(config.long_hair),
        bun=sample(config.bun),
    )


def sample_walk_variations(rng: Generator, count: int) -> Traits:
    """How one walk differs from the same person's next: speed, posture, and what the hands do."""
    sample, config = Sampler(rng, count), Walks
    hand_use = rng.choice(list(config.hand_use_chances), (count, 1), p=list(config.hand_use_chances.values()))
    one_side = np.eye(2, dtype=bool)[rng.integers(2, size=count)]
    return Traits(
        speed=sample(config.speed),
        curve_offsets=np.tensordot(sample(config.curve_weights, len(_CURVE_COMPONENTS)), _CURVE_COMPONENTS, 1),
        arm_vigour=sample(config.arm_vigour, 1) * sample(config.arm_vigour_asymmetry, 2),
        slouch=sample(config.slouch),
        gaze=sample(config.gaze),
        calling=(hand_use == "calling") & one_side,
        texting=(hand_use == "texting") & (one_side | sample(config.both_hands_texting, 1)),
        pockets=(hand_use == "pockets") & (one_side | sample(config.both_hands_in_pockets, 1)),
        handbag=((hand_use == "handbag") & one_side) * sample(config.handbag, 1),
        backpack=sample(config.backpack),
        start_phase=sample(config.phase),
        wave_phases=sample(config.phase, len(Motion.wave_rates)),
    )


def sample_cameras(rng: Generator, count: int) -> Traits:
    sample, config = Sampler(rng, count), Cameras
    return Traits(
        distance=config.nearest * sample(config.distance_base) ** config.distance_power,
        azimuth=sample(config.azimuth),
        elevation=np.where(sample(config.low), sample(config.low_elevation), sample(config.high_elevation)),
        camera_roll=sample(config.roll),
        aspect=sample(config.aspect),
        aim=sample(config.aim),
    )


def sample_errors(rng: Generator, count: int) -> Traits:
    """How each walk's segmenter and pose model go wrong."""
    sample, masks, poses = Sampler(rng, count), Segmenters, PoseModels
    ragged, visibility_style = sample(masks.ragged), sample(poses.visibility_style)
    return Traits(
        blur=np.where(ragged, sample(masks.ragged_blur), sample(masks.smooth_blur)),
        blur_stretch=np.where(ragged, 1, sample(masks.smooth_blur_stretch)),
        threshold=sample(masks.threshold),
        ripple=sample(masks.ripple),
        grain=ragged * sample(masks.grain),
        holes=ragged * sample(masks.holes),
        camouflage=ragged * sample(masks.camouflage),
        camouflage_top=sample(masks.camouflage_top),
        camouflage_height=sample(masks.camouflage_height),
        shadow=ragged * sample(masks.shadow),
        cut_off=sample(masks.cut_off),
        cut_late=sample(masks.cut_late),
        jitter=sample(poses.jitter),
        joint_bias=sample(poses.joint_bias, JOINTS, 2),
        hip_offset=sample(poses.hip_offset, 2),
        confidence=np.where(
            visibility_style[:, None], 1, sample(poses.confidence, 1) + sample(poses.confidence_of_joint, JOINTS)
        ),
        visibility_style=visibility_style,
        confidence_drop=np.where(visibility_style, sample(poses.visibility_drop), sample(poses.certainty_drop)),
        far_arm_pull=sample(poses.far_arm_pull),
        leg_swaps=sample(poses.leg_swaps),
    )
