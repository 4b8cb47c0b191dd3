"""The COCO-17 skeleton, and its place on the canvas that maps are drawn on."""

import numpy as np

FACE = slice(0, 5)
# Each pair is left, then right.
SHOULDERS, ELBOWS, WRISTS = slice(5, 7), slice(7, 9), slice(9, 11)
HIPS, KNEES, ANKLES = slice(11, 13), slice(13, 15), slice(15, 17)
MIRRORED = np.array([0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15])
FROM_MEDIAPIPE = (0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28)
LIMBS = np.array([
    (0, 1), (0, 2), (1, 3), (2, 4), (0, 5), (0, 6),
    (5, 7), (7, 9), (6, 8), (8, 10),
    (5, 11), (6, 12), (11, 12),
    (11, 13), (13, 15), (12, 14), (14, 16),
])  # fmt: skip

CANVAS = 128
BODY_HEIGHT = 85.0
SIGMA = 8.0


def clean_keypoints(keypoints: np.ndarray) -> np.ndarray:
    """A float32 copy of (..., 3) joints in which one that is not a number, or has no confidence, is all zeros."""
    seen = np.isfinite(keypoints).all(-1, keepdims=True) & (keypoints[..., 2:] > 0)
    return np.where(seen, keypoints, 0).astype(np.float32, copy=False)


def bounds(keypoints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest x, y among the seen joints of clean (..., joints, 3); zeros where none is seen."""
    seen = keypoints[..., 2:] > 0
    anything = seen.any(-2)
    low = np.where(seen, keypoints[..., :2], np.inf).min(-2)
    high = np.where(seen, keypoints[..., :2], -np.inf).max(-2)
    return np.where(anything, low, 0), np.where(anything, high, 0)


def add_keypoint_noise(keypoints: np.ndarray, canvas_pixels: float, rng: np.random.Generator) -> np.ndarray:
    """GaitMAFF §4.5.6: Gaussian noise on each seen joint, measured in pixels of the canvas."""
    noisy = clean_keypoints(keypoints)
    low, high = bounds(noisy)
    deviation = canvas_pixels * (high - low)[:, 1, None, None] / BODY_HEIGHT
    noisy[..., :2] += deviation * rng.standard_normal(noisy[..., :2].shape) * (noisy[..., 2:] > 0)
    return noisy
