"""Flesh, clothes and bags on a skeleton: ellipsoids, joined in pairs by their convex hulls."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gaitfuse.simulation.skeleton import SIDES, Skeleton, point
from gaitfuse.simulation.traits import Traits

Ellipsoid = tuple[np.ndarray, np.ndarray]
"""A centre and radii, each (frame, 3). A radius of zero hides it."""
# From the centre of the head: the nose, the eyes and the ears.
_FACE_OFFSETS = np.array(
    [(0.058, 0, -0.018), (0.047, 0.019, 0), (0.047, -0.019, 0), (0, 0.044, -0.008), (0, -0.044, -0.008)]
)


class Body(NamedTuple):
    centres: np.ndarray
    """(frame, ellipsoid, 3), as are the radii."""
    radii: np.ndarray
    links: np.ndarray
    """(link, 2): pairs of ellipsoids."""


def _sphere(centre: np.ndarray, radius: np.ndarray) -> Ellipsoid:
    return centre, point(radius, radius, radius)


def _disc(centre: np.ndarray, depth_and_width: np.ndarray, thickness: float) -> Ellipsoid:
    return centre, point(depth_and_width[:, 0], depth_and_width[:, 1], thickness)


def build_body(skeleton: Skeleton, traits: Traits) -> Body:
    chains = [*_head(skeleton, traits), *_trunk(skeleton, traits)]
    for side in range(2):
        chains += _limbs(skeleton, traits, side)
    ellipsoids, links = list[Ellipsoid](), list[tuple[int, int]]()
    for chain in chains:
        links += pairwise(range(len(ellipsoids), len(ellipsoids) + len(chain)))
        ellipsoids += chain
    centres, radii = (np.stack(values, 1) for values in zip(*ellipsoids, strict=True))
    return Body(centres, radii, np.array(links))


def _head(skeleton: Skeleton, traits: Traits) -> list[list[Ellipsoid]]:
    """Chains of ellipsoids, in which each is joined to the next."""
    head, neck, size = skeleton.head, skeleton.neck, traits.head
    skull = head, size[:, None] * [0.057, 0.046, 0.056] + (traits.hair + traits.hood_up)[:, None]
    chin = _sphere(head + size[:, None] * point(0.024 - 0.04 * skeleton.nod, 0, -0.043), 0.028 * size)
    behind = point(-1.0, 0, 0)
    hair = np.where(traits.long_hair > 0, 0.036, 0)
    hair_end = head + point(-0.035 - 0.25 * traits.long_hair, 0, -traits.long_hair), point(0.7 * hair, 1.5 * hair, hair)
    bun = _sphere(head + point(-0.058, 0, 0.025), traits.bun)
    hood = neck + 0.055 * behind + point(0, 0, 0.015), traits.hood[:, None] * [1, 1.6, 1]
    hood_base = neck, (traits.hood_up > 0)[:, None] * [0.06, 0.085, 0.03]
    collar = _sphere(neck + point(0, 0, 0.02), 0.038 + traits.collar)
    return [
        [chin, skull, hair_end],
        [hood_base, skull],
        [bun, bun],
        [hood, hood],
        [collar, _sphere(head, 0.035 * size)],
    ]


def _trunk(skeleton: Skeleton, traits: Traits) -> list[list[Ellipsoid]]:
    padding = traits.padding[:, None]
    chest, seat = traits.chest + padding, traits.seat + padding * 0.8
    waist_gap = np.maximum((chest + seat) / 2 - traits.waist - padding, 0)  # loose cloth bridges the waist
    waist = traits.waist + padding + traits.drape[:, None] * waist_gap
    slack = traits.slack[:, None] * [1, 0.6]  # a loose or open coat stands off the body, in front or behind
    shift = point(traits.slack * (traits.hang + 0.3 * skeleton.flutter), 0, 0)
    upper_chest = np.stack([0.72 * chest[:, 0], 0.85 * traits.shoulder_width + traits.padding], 1)
    seat_centre = skeleton.pelvis + point(-0.008, 0, 0)
    # A hem hangs around both thighs, and opens as they part.
    share = (traits.hem.clip(0) / traits.thigh)[:, None, None]
    thighs = skeleton.hips + share * (skeleton.knees - skeleton.hips)
    opening = np.abs(thighs[:, 0, 0] - thighs[:, 1, 0]) / 2 + 0.04 * traits.leg_girth[:, 0] + traits.padding
    hem = np.stack([np.maximum(seat[:, 0], opening), seat[:, 1]], 1) + traits.flare[:, None]
    hem_centre = (thighs.mean(1) + seat_centre) / 2 * [1, 1, 0] + point(0, 0, seat_centre[:, 2] - traits.hem)
    trunk = [
        _disc(skeleton.neck + point(-0.004, 0, -0.016), upper_chest, 0.032),
        _disc(skeleton.chest, chest, 0.06),
        _disc(skeleton.waist + 0.5 * shift, waist + 0.7 * slack, 0.05),
        _disc(seat_centre + shift, seat + slack, 0.055),
        _disc(hem_centre + 1.5 * shift, hem + slack, 0.008),
    ]
    left, right = (_sphere(skeleton.shoulders[:, side], 0.02 + 0.7 * traits.padding) for side in range(2))
    shoulder_line = [
        left,
        _sphere(skeleton.neck + point(-0.006, 0, 0.004), 0.034 + 0.7 * traits.padding + traits.collar / 2),
        right,
    ]
    pack = point(traits.backpack, 1.5 * traits.backpack.clip(0, 0.06), traits.backpack)
    back = point(-chest[:, 0] - 0.55 * traits.backpack, 0, 0)
    return [
        trunk,
        shoulder_line,
        [(skeleton.chest + back + point(0, 0, 0.02), 0.85 * pack), (skeleton.waist + back, pack)],
    ]


def _limbs(skeleton: Skeleton, traits: Traits, side: int) -> list[list[Ellipsoid]]:
    hip, knee, ankle, heel, toe, shoulder, elbow, wrist, hand = (joints[:, side] for joints in skeleton[5:14])
    thigh_girth, knee_girth, calf_girth = traits.leg_girth.T
    leg = [
        _sphere(hip, 0.052 * thigh_girth + 0.4 * traits.trousers),
        _sphere(0.55 * hip + 0.45 * knee, 0.046 * thigh_girth + 0.7 * traits.trousers),
        _sphere(knee, 0.033 * knee_girth + traits.trousers),
        _sphere(0.68 * knee + 0.32 * ankle + point(-0.005, 0, 0), 0.033 * calf_girth + traits.trousers),
        _sphere(0.08 * knee + 0.92 * ankle, 0.021 * calf_girth**0.5 + traits.cuffs),
    ]
    shoe = [_sphere(toe, 0.8 * traits.shoes), _sphere(heel, traits.shoes), _sphere(ankle, traits.shoes)]
    sleeve = 0.7 * traits.padding
    arm = [
        _sphere(shoulder + point(0, 0, -0.008), 0.029 * traits.arm_girth + sleeve),
        _sphere(elbow, 0.024 * traits.arm_girth + sleeve),
        _sphere(wrist, 0.016 * traits.arm_girth + 0.6 * sleeve),
        _sphere(hand, 0.016 * ~traits.pockets[:, side]),
    ]
    bag = traits.handbag[:, side]
    below = hand + point(0, 0.015 * SIDES[side], -bag)
    return [
        leg,
        [*shoe, shoe[0]],
        arm,
        [(below + point(0, 0, shift * bag), bag[:, None] * [1.1, 0.4, 0.5]) for shift in (0.4, -0.6)],
    ]


def coco_joints(skeleton: Skeleton, traits: Traits) -> np.ndarray:
    """(frame, 17, 3), where pose estimators put them."""
    forwards, left, up = _FACE_OFFSETS.T
    cos, sin = np.cos(skeleton.nod)[:, None], np.sin(skeleton.nod)[:, None]
    face = skeleton.head[:, None] + traits.head[:, None, None] * point(
        forwards * cos + up * sin, left, up * cos - forwards * sin
    )
    hips = skeleton.hips + point(
        traits.hip_offset[:, :1], SIDES * (0.008 + 0.3 * traits.padding[:, None]), traits.hip_offset[:, 1:]
    )
    return np.concatenate(
        [face, skeleton.shoulders, skeleton.elbows, skeleton.wrists, hips, skeleton.knees, skeleton.ankles], 1
    )
