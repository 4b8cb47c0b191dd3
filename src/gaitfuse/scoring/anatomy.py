"""Whether keypoints form a whole, upright person. The limits are far outside what walkers show from any direction."""

import numpy as np

# Indices of COCO joints. Each pair is left, then right.
_FACE = slice(0, 5)
_PAIRS = np.arange(5, 17).reshape(6, 2)
_SHOULDERS, _ELBOWS, _WRISTS, _HIPS, _KNEES, _ANKLES = range(6)
_SPINE_AND_LEGS = [_SHOULDERS, _HIPS, _KNEES, _ANKLES]
_BONES = np.array([(0, 5), (5, 6), (11, 12), (5, 7), (6, 8), (7, 9), (8, 10), (11, 13), (12, 14), (13, 15), (14, 16)])

_MIN_CONFIDENCE, _MIN_MEAN_CONFIDENCE = 0.25, 0.45
_MIN_LEG_CONFIDENCE = 0.55  # as a share of the torso's

# Shares of the height from the ankles to the shoulders.
_MIN_TORSO, _MAX_TORSO = 0.25, 0.62  # typically 0.44
_MIN_LEG_SEGMENT = 0.12  # typically 0.28
_MAX_BONE = 0.65  # typically 0.33
_MAX_TILT = 0.6  # typically 0.05
_CLAMPED_SHANK = 0.04
_MAX_JITTER = 0.14  # typically 0.02


class Skeleton:
    """Measurements of one walk's keypoints, (frames, 17, 3)."""

    def __init__(self, keypoints: np.ndarray) -> None:
        is_given = np.isfinite(keypoints).all(-1, keepdims=True) & (keypoints[..., 2:] > 0)
        keypoints = np.where(is_given, keypoints, 0).astype(np.float64)
        self._points, self._confidence = keypoints[..., :2], keypoints[..., 2]
        # The far side of the body is often hidden, so either joint of a pair stands for both.
        weights = self._confidence[:, _PAIRS, None]  # (frame, pair, side, 1)
        self._pair_points = (self._points[:, _PAIRS] * weights).sum(2) / weights.sum(2).clip(1e-9)
        self._pair_confidence = self._confidence[:, _PAIRS].max(2)
        self._height = self._pair_points[:, _ANKLES, 1] - self._pair_points[:, _SHOULDERS, 1]

    def faults(self) -> dict[str, np.ndarray]:
        """For each problem, the frames that have it. An earlier problem may be the cause of later ones."""
        confidence = self._pair_confidence
        torso, legs = confidence[:, [_SHOULDERS, _HIPS]].min(1), confidence[:, [_KNEES, _ANKLES]].min(1)
        has_torso, has_legs = torso >= _MIN_CONFIDENCE, legs >= _MIN_CONFIDENCE
        legs_hidden = (legs < _MIN_LEG_CONFIDENCE * torso) | self._legs_are_clamped()
        is_doubtful = confidence[:, _SPINE_AND_LEGS].mean(1) < _MIN_MEAN_CONFIDENCE
        # A face or a hand that is turned away has a low confidence, but a pose model still places it.
        has_head = self._confidence[:, _FACE].any(1)
        has_arms = confidence[:, [_ELBOWS, _WRISTS]].any(1)
        return {
            "the keypoints show no legs: the body is cut off or hidden": has_torso & legs_hidden,
            "the keypoints show no upper body: it is cut off or hidden": (legs > _MIN_MEAN_CONFIDENCE) & ~has_torso,
            "the keypoints' confidences are too low": is_doubtful | ~has_torso | ~has_legs,
            "the keypoints do not form an upright person": ~self._has_human_proportions(),
            "the keypoints show no head": ~has_head,
            "the keypoints show no arms": ~has_arms,
        }

    def is_erratic(self, frames: np.ndarray) -> bool:
        """Whether the torso, which is nearly rigid, jumps about over these frames."""
        frames = frames & (self._height > 0)
        torso = self._pair_points[frames, _HIPS] - self._pair_points[frames, _SHOULDERS]
        jumps = np.linalg.norm(np.diff(torso / self._height[frames, None], 2, axis=0), axis=1)
        return bool(np.median(jumps) > _MAX_JITTER)

    def ankle_gaps(self, frames: np.ndarray) -> np.ndarray:
        """(frame, 2): from one ankle to the other, as a share of the height, in the frames that have both."""
        left, right = _PAIRS[_ANKLES]
        frames = frames & self._confidence[:, [left, right]].all(1) & (self._height > 0)
        return (self._points[frames, left] - self._points[frames, right]) / self._height[frames, None]

    def _vertical_lengths(self) -> np.ndarray:
        """(3, frame): of the torso, the thighs and the shanks."""
        return np.diff(self._pair_points[:, _SPINE_AND_LEGS, 1]).T

    def _legs_are_clamped(self) -> np.ndarray:
        """A pose model puts the joints that it cannot see on the image's edge."""
        torso, thigh, shank = self._vertical_lengths()
        margin = _CLAMPED_SHANK * self._height
        return (torso > 0) & (thigh > -margin) & (np.abs(shank) < margin)

    def _has_human_proportions(self) -> np.ndarray:
        height, (torso, thigh, shank) = self._height, self._vertical_lengths()
        tilt = np.abs(self._pair_points[:, _ANKLES, 0] - self._pair_points[:, _SHOULDERS, 0])
        bones = np.linalg.norm(self._points[:, _BONES[:, 0]] - self._points[:, _BONES[:, 1]], axis=-1)
        bones *= (self._confidence[:, _BONES] >= _MIN_CONFIDENCE).all(-1)
        return (
            (tilt < _MAX_TILT * height)
            & (torso > _MIN_TORSO * height)
            & (torso < _MAX_TORSO * height)
            & (np.minimum(thigh, shank) > _MIN_LEG_SEGMENT * height)
            & (bones.max(1) < _MAX_BONE * height)
        )
