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

HEATMAP_PEAK = 1.15  # estimators that mean 0 to 1 overshoot a little
_CONFIDENCE_SCALES = (6, 100, 255)  # AlphaPose's, percentages and bytes


def clean_keypoints(keypoints: np.ndarray, max_confidence: float = 1.0) -> np.ndarray:
    """A float32 copy of a walk's (..., 3) joints, with confidences in range and missing joints all zeros.

    A joint is missing if it is not a number or has no confidence.
    """
    seen = np.isfinite(keypoints).all(-1, keepdims=True) & (keypoints[..., 2:] > 0)
    cleaned = np.where(seen, keypoints, 0).astype(np.float32, copy=False)
    cleaned[..., 2] = scale_confidences(cleaned[..., 2], max_confidence)
    return cleaned


def scale_confidences(confidences: np.ndarray, max_confidence: float = 1.0) -> np.ndarray:
    """A walk's finite confidences, brought from their estimator's scale to 0 to 1. Those in range are unchanged."""
    if confidences.max(initial=0) <= 1:
        return confidences
    high, highest = np.quantile(confidences[confidences > 0], (0.9, 0.99)).tolist()
    if high > HEATMAP_PEAK:
        usual_scales = (scale for scale in _CONFIDENCE_SCALES if 0.6 * scale <= high <= HEATMAP_PEAK * scale)
        confidences = confidences / next(usual_scales, min(highest, 1.5 * high))
    return np.minimum(confidences, max_confidence)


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
