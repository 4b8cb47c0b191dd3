"""Whether a walk is evidence of who someone is: a whole, upright person who is walking.

A model gives any input an embedding, and poor inputs of one kind lie close together, whoever they show. So a walk is
judged before it is matched. The limits are far outside what walking people show, from any direction.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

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

_MIN_CONFIDENCE, _MIN_MEAN_CONFIDENCE = 0.25, 0.4
_SHOULDERS, _HIPS, _KNEES, _ANKLES = range(4)
_LEFT_JOINTS, _RIGHT_JOINTS = [5, 11, 13, 15], [6, 12, 14, 16]  # of those four, in COCO's order
_BONES = np.array([(5, 6), (11, 12), (5, 7), (6, 8), (7, 9), (8, 10), (11, 13), (12, 14), (13, 15), (14, 16), (0, 5)])
# As shares of the height from the ankles to the shoulders. Typical are 0.44, 0.28, 0.33 and 0.05.
_MIN_TORSO, _MAX_TORSO, _MIN_LEG_SEGMENT, _MAX_BONE, _MAX_TILT = 0.25, 0.62, 0.12, 0.65, 0.6


class _MotionLimits(NamedTuple):
    still: float
    """Less motion than this is none."""
    noise: float
    """Less than this may be a segmenter's or a pose model's noise, unless it has a rhythm."""
    rhythm: float
    """The least correlation between nearby frames."""


_LEG_PIXELS = _MotionLimits(still=0.012, noise=0.15, rhythm=0.22)
_ANKLE_GAP = _MotionLimits(still=0.014, noise=0.05, rhythm=0.35)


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
    skeleton = _Skeleton(walk.keypoints) if walk.keypoints is not None and "keypoints" in modalities else None
    faults: dict[str, np.ndarray] = {}
    if silhouettes is not None:
        faults |= _silhouette_faults(silhouettes)
    if skeleton is not None:
        faults |= skeleton.faults()
    good = np.ones(len(walk), bool)
    for frames in faults.values():
        good &= ~frames
    if good.mean() < _MIN_GOOD_SHARE or _is_too_short(int(good.sum()), walk.fps):
        return Assessment(walk, max(faults, key=lambda problem: faults[problem].sum()))
    if silhouettes is not None and not _legs_move(silhouettes[good, _FIRST_LEG_ROW:]):
        return Assessment(walk, "nothing moves: the silhouettes' legs take no steps")
    if skeleton is not None and not skeleton.ankles_move(good):
        return Assessment(walk, "nothing moves: the keypoints' ankles take no steps")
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
    """Along the first axis, so that one odd frame is neither a fault nor a pass."""
    frames = np.arange(len(values))[:, None] + np.arange(_SMOOTHING_FRAMES) - _SMOOTHING_FRAMES // 2
    return values[frames.clip(0, len(values) - 1)].mean(1)


def _silhouette_faults(silhouettes: np.ndarray) -> dict[str, np.ndarray]:
    """For each problem, the frames that have it."""
    probabilities = _moving_average(shape_probabilities(silhouettes))
    is_faulty, likeliest = probabilities[:, 0] < 0.5, probabilities[:, 1:].argmax(1)
    return {_SILHOUETTE_PROBLEMS[shape]: is_faulty & (likeliest == index) for index, shape in enumerate(SHAPES[1:])}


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


class _Skeleton:
    """Measurements of a walk's keypoints, (frames, 17, 3)."""

    def __init__(self, keypoints: np.ndarray) -> None:
        is_seen = np.isfinite(keypoints).all(-1, keepdims=True) & (keypoints[..., 2:] > 0)
        keypoints = np.where(is_seen, keypoints, 0).astype(np.float64)
        self._points, self._confidence = keypoints[..., :2], keypoints[..., 2]
        # The far side of the body is often hidden, so either joint of a pair will do.
        pairs = keypoints[:, [_LEFT_JOINTS, _RIGHT_JOINTS]]  # (frame, side, level, 3)
        weights = pairs[..., 2:]
        self._levels = (pairs[..., :2] * weights).sum(1) / weights.sum(1).clip(1e-9)
        self._level_confidence = pairs[..., 2].max(1)
        self._height = self._levels[:, _ANKLES, 1] - self._levels[:, _SHOULDERS, 1]

    def faults(self) -> dict[str, np.ndarray]:
        """For each problem, the frames that have it. A frame has only the first that applies."""
        height, is_seen = self._height, self._level_confidence >= _MIN_CONFIDENCE
        torso, thigh, shank = np.diff(self._levels[..., 1]).T
        tilt = np.abs(self._levels[:, _ANKLES, 0] - self._levels[:, _SHOULDERS, 0])
        bones = np.linalg.norm(self._points[:, _BONES[:, 0]] - self._points[:, _BONES[:, 1]], axis=-1)
        longest_bone = (bones * (self._confidence[:, _BONES] >= _MIN_CONFIDENCE).all(-1)).max(1)
        has_torso, has_legs = is_seen[:, :_KNEES].all(1), is_seen[:, _KNEES:].all(1)
        # A pose model puts joints that it cannot see on the edge of the image.
        is_clamped = (height > 0) & (torso > 0) & (thigh >= -0.1 * height) & (np.abs(shank) < 0.04 * height)
        is_upright = (height > 0) & (tilt < _MAX_TILT * height)
        is_human = (
            (torso > _MIN_TORSO * height)
            & (torso < _MAX_TORSO * height)
            & (np.minimum(thigh, shank) > _MIN_LEG_SEGMENT * height)
            & (longest_bone < _MAX_BONE * height)
        )
        checks = {
            "the keypoints show no legs: the body is cut off or hidden": has_torso & (~has_legs | is_clamped),
            "the keypoints show no upper body: it is cut off or hidden": has_legs & ~has_torso,
            "the keypoints' confidences are too low": ~has_torso
            | (self._level_confidence.mean(1) < _MIN_MEAN_CONFIDENCE),
            "the keypoints do not form an upright person": ~(is_upright & is_human),
        }
        failed = np.stack(list(checks.values()), 1)
        is_faulty, first = _moving_average(failed.any(1)) > 0.5, failed.argmax(1)
        return {problem: is_faulty & failed.any(1) & (first == index) for index, problem in enumerate(checks)}

    def ankles_move(self, frames: np.ndarray) -> bool:
        """By the gap between them, which neither a moving camera nor a swap of left and right changes."""
        left, right = _LEFT_JOINTS[_ANKLES], _RIGHT_JOINTS[_ANKLES]
        frames = frames & (self._confidence[:, [left, right]] > 0).all(1) & (self._height > 0)
        if frames.sum() < _MIN_SLOW_FRAMES:
            return False
        gap = np.abs(self._points[frames, left] - self._points[frames, right]) / self._height[frames, None]
        return _is_stepping(gap, float(np.linalg.norm(gap.std(0))), _ANKLE_GAP)
