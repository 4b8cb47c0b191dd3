"""Whether a walk is evidence of who someone is: a whole, upright person who is walking.

A model gives any input an embedding, and poor inputs of one kind lie close together, whoever they show. So a walk is
judged before it is matched.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaitfuse.scoring.anatomy import Skeleton
from gaitfuse.scoring.shapes import SHAPES, halve, shape_probabilities
from gaitfuse.walk import Walk

MIN_FRAMES = 10
_MIN_SLOW_FRAMES, _MIN_SECONDS = 5, 0.8  # at a low frame rate, fewer frames still span a step
_MIN_GOOD_SHARE = 1 / 3
_SMOOTHING_FRAMES = 5

_SILHOUETTE_PROBLEMS = {
    "no legs": "the silhouettes show no legs: the body is cut off or hidden",
    "no upper body": "the silhouettes show no upper body: it is cut off or hidden",
    "one side": "one side of the silhouettes is cut off",
    "not upright": "the silhouettes do not show an upright person",
    "no person": "the silhouettes are not shaped like a person",
}
_FIRST_LEG_ROW = 40


class _MotionLimits(NamedTuple):
    still: float
    """Less motion than this is none."""
    noise: float
    """Less than this may be a segmenter's or a pose model's noise, unless it has a rhythm."""
    rhythm: float
    """The least correlation between nearby frames."""


_LEG_PIXELS = _MotionLimits(still=0.012, noise=0.08, rhythm=0.18)
_ANKLE_GAP = _MotionLimits(still=0.014, noise=0.05, rhythm=0.4)


class Assessment(NamedTuple):
    walk: Walk
    """What to embed: the walk, without any stretch in which it shows no whole person."""
    problem: str | None
    """Why the walk cannot be judged."""


def assess_walk(walk: Walk, modalities: Collection[str] = ("silhouettes", "keypoints")) -> Assessment:
    """Only `modalities` are looked at, so that a fault in what a model does not read refuses nothing.

    A fault in either refuses the walk. The other cannot vouch for it, since pose models invent hidden legs.
    """
    if _is_too_short(len(walk), walk.fps):
        return Assessment(walk, f"only {len(walk)} frames: less than one step")
    silhouettes = walk.silhouettes if "silhouettes" in modalities else None
    skeleton = Skeleton(walk.keypoints) if walk.keypoints is not None and "keypoints" in modalities else None
    faults: dict[str, np.ndarray] = {}
    if silhouettes is not None:
        faults |= _silhouette_faults(silhouettes)
    if skeleton is not None:
        faults |= _keypoint_faults(skeleton)
    good = np.ones(len(walk), bool)
    for frames in faults.values():
        good &= ~frames
    if good.mean() < _MIN_GOOD_SHARE or _is_too_short(int(good.sum()), walk.fps):
        return Assessment(walk, max(faults, key=lambda problem: faults[problem].sum()))
    if silhouettes is not None and not _legs_move(silhouettes[good, _FIRST_LEG_ROW:]):
        return Assessment(walk, "nothing moves: the silhouettes' legs take no steps")
    if skeleton is not None and (problem := _keypoint_motion_problem(skeleton, good)):
        return Assessment(walk, problem)
    return Assessment(walk if good.all() else _select_frames(walk, good), None)


def walk_problem(walk: Walk) -> str | None:
    """A plain reason why the walk cannot be judged, or None."""
    return assess_walk(walk).problem


def _is_too_short(frames: int, fps: float | None) -> bool:
    spans_a_step = fps is not None and frames >= max(_MIN_SLOW_FRAMES, _MIN_SECONDS * fps)
    return frames < MIN_FRAMES and not spans_a_step


def _select_frames(walk: Walk, kept: np.ndarray) -> Walk:
    arrays = {name: getattr(walk, name)[kept] for name in walk.modalities}
    return replace(walk, **arrays, frames=np.flatnonzero(kept) if walk.frames is None else walk.frames[kept])


def _moving_average(values: np.ndarray) -> np.ndarray:
    """Along the first axis, so that one odd frame is no fault."""
    frames = np.arange(len(values))[:, None] + np.arange(_SMOOTHING_FRAMES) - _SMOOTHING_FRAMES // 2
    return values[frames.clip(0, len(values) - 1)].mean(1)


def _silhouette_faults(silhouettes: np.ndarray) -> dict[str, np.ndarray]:
    """For each problem, the frames that have it."""
    probabilities = _moving_average(shape_probabilities(silhouettes))
    is_faulty, likeliest = probabilities[:, 0] < 0.5, probabilities[:, 1:].argmax(1)
    return {_SILHOUETTE_PROBLEMS[shape]: is_faulty & (likeliest == index) for index, shape in enumerate(SHAPES[1:])}


def _keypoint_faults(skeleton: Skeleton) -> dict[str, np.ndarray]:
    """For each problem, the frames in which it is the first."""
    faults = skeleton.faults()
    failed = np.stack(list(faults.values()), 1)  # (frame, problem)
    has_any, first = np.any(failed, axis=1), failed.argmax(1)
    is_faulty = has_any & (_moving_average(has_any.astype(float)) > 0.5)
    return {problem: is_faulty & (first == index) for index, problem in enumerate(faults)}


def _keypoint_motion_problem(skeleton: Skeleton, frames: np.ndarray) -> str | None:
    gaps = skeleton.ankle_gaps(frames)
    if len(gaps) < max(_MIN_SLOW_FRAMES, _MIN_GOOD_SHARE * frames.sum()):
        return "the keypoints show only one leg"
    if skeleton.is_erratic(frames):
        return "the keypoints jump about from frame to frame"
    # The gap's size ignores swaps of left and right. It varies least from the front, where the feet rise in turn.
    if not _is_stepping(gaps[:, 1:], float(np.linalg.norm(np.abs(gaps).std(0))), _ANKLE_GAP):
        return "nothing moves: the keypoints' ankles take no steps"
    return None


def _legs_move(legs: np.ndarray) -> bool:
    pixels = halve(legs).reshape(len(legs), -1)
    return _is_stepping(pixels, float(pixels.var(0).sum() / max(pixels.mean(0).sum(), 1)), _LEG_PIXELS)


def _is_stepping(signal: np.ndarray, motion: float, limits: _MotionLimits) -> bool:
    """`signal` is (frames, values), and `motion` says how much it varies."""
    if motion < limits.still:
        return False
    if motion >= limits.noise:
        return True
    centred = signal - signal.mean(0)
    # Steps correlate, one way or the other, at one of these lags whatever the frame rate.
    correlation = max(abs(np.mean(centred[lag:] * centred[:-lag])) for lag in (1, 2, 3)) / np.mean(centred**2)
    return bool(correlation > limits.rhythm)
