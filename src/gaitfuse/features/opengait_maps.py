"""Skeleton maps as OpenGait makes them, which its checkpoints need."""

import cv2
import numpy as np
from numba import float32

from gaitfuse.features.skeleton import BODY_HEIGHT, CANVAS, HEATMAP_PEAK, HIPS, LIMBS, SIGMA, scale_confidences
from gaitfuse.jit import jit
from gaitfuse.walk import HEIGHT, JOINTS, WIDTH

_NEIGHBOURS = 4
_RADIUS = 3 * SIGMA
_MIN_CONFIDENCE = 0.001
_SIDE_CUT = (HEIGHT - WIDTH) // 2

# OpenGait's rounding lowers these grey levels by one.
_LEVELS = np.arange(256, dtype=np.float32)
_LEVELS[np.r_[33:62:4, 66:123:8, 132:245:16]] -= 1
_LEVELS /= 255


def place(keypoints: np.ndarray) -> np.ndarray:
    """Impute missing joints, centre the hips on the canvas, and scale the height of all 17 joints to 85."""
    placed = np.where(np.isfinite(keypoints).all(-1, keepdims=True), keypoints, 0).astype(np.float64)
    placed[..., 2] = scale_confidences(placed[..., 2], HEATMAP_PEAK)  # OpenGait keeps a small overshoot
    points = _impute_missing(placed[..., :2].reshape(len(placed), 2 * JOINTS)).reshape(-1, JOINTS, 2)
    points -= points[:, HIPS].mean(1, keepdims=True)
    height = np.ptp(points[..., 1], axis=1)[:, None, None]
    placed[..., :2] = np.clip(points * BODY_HEIGHT / np.where(height > 0, height, 1), -1e4, 1e4) + CANVAS / 2
    placed[..., 2:] *= height > 0
    return placed.astype(np.float32)


def _impute_missing(coordinates: np.ndarray) -> np.ndarray:
    """Zeros in (frames, 34) replaced from the most similar frames, unless a coordinate is never seen."""
    missing = coordinates == 0
    if not missing.any() or missing.all(0).any():
        return coordinates
    from sklearn.impute import KNNImputer  # slow to import, and most walks have no gap

    return KNNImputer(n_neighbors=_NEIGHBOURS, weights="distance").fit_transform(np.where(missing, np.nan, coordinates))


def draw(placed: np.ndarray) -> np.ndarray:
    maps = np.zeros((len(placed), 2, HEIGHT, WIDTH), np.float32)
    for frame, pose in enumerate(placed):
        canvases, extents = _draw_canvases(pose)
        for channel, (top, bottom) in enumerate(extents):
            if bottom > top:
                half = (bottom - top) // 2
                square = canvases[channel, top:bottom, max(CANVAS // 2 - half, 0) : CANVAS // 2 + half + 1]
                small = cv2.resize(square, (HEIGHT, HEIGHT), interpolation=cv2.INTER_AREA)
                maps[frame, channel] = small[:, _SIDE_CUT:-_SIDE_CUT]
    return np.floor(maps * 255) / 255


@jit(fastmath=True)
def _draw_segment(exponents: np.ndarray, start: np.ndarray, end: np.ndarray) -> None:
    """Keep each pixel's greatest contribution, as a logarithm, so that `exp` is needed only once."""
    weight, x, y = min(start[2], end[2]), start[0], start[1]
    if weight < _MIN_CONFIDENCE:
        return
    along_x, along_y = end[0] - x, end[1] - y
    if along_x * along_x + along_y * along_y < 1:  # drawn as a joint
        weight, along_x, along_y = start[2], float32(0), float32(0)
    inverse_length = float32(1) / max(along_x * along_x + along_y * along_y, float32(1))
    peak = float32(np.log(weight))
    left, right = max(int(min(x, x + along_x) - _RADIUS), 0), max(int(max(x, x + along_x) + _RADIUS) + 1, 0)
    for row in range(max(int(min(y, y + along_y) - _RADIUS), 0), min(int(max(y, y + along_y) + _RADIUS) + 1, CANVAS)):
        line, first = exponents[row, left:right], float32(left) - x
        for column in range(len(line)):
            u, v = first + float32(column), float32(row) - y
            position = min(max((u * along_x + v * along_y) * inverse_length, float32(0)), float32(1))
            u, v = u - position * along_x, v - position * along_y
            line[column] = max(line[column], peak - (u * u + v * v) * float32(0.5 / SIGMA**2))


@jit()
def _draw_canvases(pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Limbs and joints in 256 levels, (2, 128, 128), and each one's first and past-the-last rows that are not blank."""
    canvases = np.full((2, CANVAS, CANVAS), -100, np.float32)
    for limb in range(len(LIMBS)):
        _draw_segment(canvases[0], pose[LIMBS[limb, 0]], pose[LIMBS[limb, 1]])
    for joint in range(JOINTS):
        _draw_segment(canvases[1], pose[joint], pose[joint])
    extents = np.zeros((2, 2), np.int64)
    for channel in range(2):
        top, bottom = CANVAS, 0
        for row in range(CANVAS):
            line = canvases[channel, row]
            for column in range(CANVAS):
                level = int(min(np.exp(line[column]) * float32(256), 255)) if line[column] > -5.6 else 0
                line[column] = _LEVELS[level]
                if level:
                    top, bottom = min(top, row), row + 1
        extents[channel, 0], extents[channel, 1] = top, bottom
    return canvases, extents
