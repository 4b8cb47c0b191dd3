"""Where the joints are at each moment. Points are (frame, 3), or (frame, side, 3): forwards, left, up."""

from typing import NamedTuple

import numpy as np

from gaitfuse.simulation.traits import HURRY_CURVES, Traits

SIDES = np.array([1.0, -1.0])  # left, right
_HARMONICS = np.arange(1, 5)


class Skeleton(NamedTuple):
    pelvis: np.ndarray
    waist: np.ndarray
    chest: np.ndarray
    neck: np.ndarray
    head: np.ndarray
    hips: np.ndarray
    knees: np.ndarray
    ankles: np.ndarray
    heels: np.ndarray
    toes: np.ndarray
    shoulders: np.ndarray
    elbows: np.ndarray
    wrists: np.ndarray
    hands: np.ndarray
    nod: np.ndarray
    """(frame,): how far the face is turned down."""
    flutter: np.ndarray
    """(frame,): from −1 to 1, as loose cloth swings."""


def point(forwards: np.ndarray | float, left: np.ndarray | float, up: np.ndarray | float) -> np.ndarray:
    return np.stack(np.broadcast_arrays(forwards, left, up), -1)


def _hanging(length: np.ndarray, pitch: np.ndarray, spread: np.ndarray | float) -> np.ndarray:
    """A limb, swung forwards by `pitch` and away from the body by `spread`."""
    swing = np.cos(spread)
    return length[:, None, None] * point(np.sin(pitch) * swing, SIDES * np.sin(spread), -np.cos(pitch) * swing)


def _rising(length: np.ndarray, pitch: np.ndarray, roll: np.ndarray) -> np.ndarray:
    return length[:, None] * point(np.sin(pitch), roll, np.cos(pitch))


def stride_seconds(traits: Traits) -> np.ndarray:
    return traits.stride_seconds * np.exp(-0.15 * traits.hurry)


def pose(traits: Traits, seconds: np.ndarray) -> Skeleton:
    """`traits` has a row for each of the `seconds`. The pelvis is above the origin, and a foot on the ground."""
    wander = np.sin(seconds[:, None] * [1.3, 0.9, 1.7] + traits.wobble)  # no two strides are quite alike
    phase = traits.start + 2 * np.pi * seconds / stride_seconds(traits) + 0.12 * wander[:, 0]
    angles = (phase[:, None] + [0, np.pi])[..., None] * _HARMONICS
    curves = traits.curves + traits.drift + traits.hurry[:, None, None] * HURRY_CURVES  # (frame, segment, term)
    swings = (np.concatenate([np.cos(angles), np.sin(angles)], -1) @ curves[..., 1:].mT).transpose(2, 0, 1)
    rests = curves[..., 0].T[..., None]
    thigh, shank, foot = rests[:3] + swings[:3] * traits.swing * (1 + 0.04 * wander[:, 1:2])
    upper_arm, forearm = rests[3:] + swings[3:] * traits.arm_swing * traits.arm_vigour * (1 + 0.15 * wander[:, 2:])
    stride, step = np.cos(phase), np.sin(phase)

    pelvis = point(0, traits.sway * step, 0)
    hips = (
        pelvis[:, None]
        + (traits.hip_width[:, None] * SIDES)[..., None] * point(traits.hip_turn * stride, 1, 0)[:, None]
    )
    ankle_line = traits.step_width[:, None] * SIDES
    knees = hips + _hanging(traits.thigh, thigh, 0)
    knees[..., 1] = (hips[..., 1] + ankle_line) / 2 + traits.knee_width[:, None] * SIDES
    ankles = knees + _hanging(traits.shank, shank, 0)
    ankles[..., 1] = ankle_line
    along = point(np.cos(foot) * np.cos(traits.toe_out), np.cos(foot) * np.sin(traits.toe_out) * SIDES, np.sin(foot))
    sole = ankles + 0.025 * point(np.sin(foot), 0, -np.cos(foot))
    heels, toes = sole - 0.1 * traits.foot[:, None, None] * along, sole + 0.68 * traits.foot[:, None, None] * along

    lean = traits.lean + traits.slouch + 0.025 * traits.hurry + 0.012 * np.cos(2 * phase) + 0.015 * wander[:, 2]
    roll = traits.side_lean + traits.roll * step
    reading = traits.texting.any(1)
    waist = pelvis + _rising(0.38 * traits.trunk, lean, roll) + point(traits.sway_back, 0, 0)
    chest = pelvis + _rising(0.72 * traits.trunk, lean, roll)
    neck = chest + _rising(0.28 * traits.trunk, lean + traits.stoop, roll)
    craning = traits.head_forward + traits.gaze + 0.25 * reading + 0.06 * wander[:, 1]
    head = neck + _rising(traits.neck, craning, roll)
    across = point(-traits.shoulder_turn * stride, 1, -roll) * traits.shoulder_width[:, None]
    shoulders = (neck + point(0.03 * traits.stoop - 0.012, 0, -traits.shoulder_drop))[:, None] + SIDES[
        :, None
    ] * across[:, None]

    spread, forearm_spread = traits.arm_spread + 3 * traits.padding[:, None], traits.forearm_spread
    for busy, upper, lower, out, inwards in (
        (traits.calling, 0.55, 2.95, 0.3, -0.45),
        (traits.texting, 0.05, 1.75, 0.1, -0.55),
        (traits.pockets, -0.3, 0.65, 0.2, -0.35),
        (traits.handbag > 0, -0.05, 0.1, 0.13, 0.1),
    ):
        upper_arm = np.where(busy, upper + 0.2 * upper_arm + traits.gaze[:, None], upper_arm)
        forearm = np.where(busy, lower + 0.1 * forearm, forearm)
        spread, forearm_spread = np.where(busy, out + 0.4 * spread, spread), np.where(busy, inwards, forearm_spread)
    elbows = shoulders + _hanging(traits.upper_arm, upper_arm, spread)
    reach = _hanging(traits.forearm, forearm, forearm_spread)

    points = pelvis, waist, chest, neck, head, hips, knees, ankles, heels, toes, shoulders, elbows, elbows + reach
    lift = point(0, 0, traits.shoes - np.minimum(heels[..., 2], toes[..., 2]).min(1))
    grounded = [joint + (lift if joint.ndim == 2 else lift[:, None]) for joint in (*points, elbows + 1.42 * reach)]
    return Skeleton._make([*grounded, 0.5 * (craning - 0.25) + 0.35 * reading, np.sin(2 * phase + traits.wobble[:, 0])])
