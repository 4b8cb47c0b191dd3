"""GaitMAFF's skeleton maps (equations 1 and 2), drawn straight at the output size."""

import numpy as np
from numba import float32, njit

from gaitfuse.features.skeleton import BODY_HEIGHT, CANVAS, LIMBS, SIGMA
from gaitfuse.jit import jit
from gaitfuse.walk import HEIGHT, JOINTS, WIDTH

# Where each output column and row samples the canvas: the central 88 columns, at half resolution.
_U = 2 * np.arange(WIDTH, dtype=np.float32) + 20.5
_V = 2 * np.arange(HEIGHT, dtype=np.float32) + 0.5
_FLAT_U, _FLAT_V = np.tile(_U, HEIGHT), np.repeat(_V, WIDTH)
_RADIUS = 4.5 * SIGMA  # beyond this, a contribution is under 0.00005
_MAX_OFFSET = 1e4  # keeps a wild coordinate from overflowing


@jit()
def place(keypoints: np.ndarray) -> np.ndarray:
    """Centre the hips on the canvas and scale the seen joints' height to 85. A pose without height draws nothing."""
    placed = np.zeros(keypoints.shape, np.float32)
    for frame in range(len(keypoints)):
        pose = keypoints[frame]
        top, bottom = np.inf, -np.inf
        hips, all_joints = np.zeros(3), np.zeros(3)  # sums of x and y, and a count
        for joint in range(JOINTS):
            x, y, confidence = pose[joint, 0], pose[joint, 1], pose[joint, 2]
            if confidence > 0:
                top, bottom = min(top, y), max(bottom, y)
                for axis, value in enumerate((x, y, float32(1))):
                    all_joints[axis] += value
                    hips[axis] += value * (joint == 11 or joint == 12)
        if not bottom > top:
            continue
        anchor = hips if hips[2] else all_joints
        for joint in range(JOINTS):
            if pose[joint, 2] > 0:
                for axis in range(2):
                    offset = (pose[joint, axis] - anchor[axis] / anchor[2]) * BODY_HEIGHT / (bottom - top)
                    placed[frame, joint, axis] = min(max(offset, -_MAX_OFFSET), _MAX_OFFSET) + CANVAS / 2
                placed[frame, joint, 2] = pose[joint, 2]
    return placed


@njit(inline="always")
def _gaussian(squared_distance: float) -> float:
    """exp(−d² / 2σ²) as a polynomial, which vectorises where a call to `exp` would not."""
    x = min(squared_distance * float32(1 / (32 * SIGMA**2)), float32(0.75))
    root = float32(1) - x * (float32(1) - x * (float32(1 / 2) - x * (float32(1 / 6) - x * float32(1 / 24))))
    root *= root
    root *= root
    root *= root
    return root * root


@jit(fastmath=True)
def _add_segment(canvas: np.ndarray, start: np.ndarray, end: np.ndarray) -> None:
    """Add one limb to a flat (64 · 44) canvas."""
    weight, x, y = min(start[2], end[2]), start[0], start[1]
    along_x, along_y = end[0] - x, end[1] - y
    inverse_length = float32(1) / max(along_x * along_x + along_y * along_y, float32(1e-12))
    first = max(int((min(y, end[1]) - _RADIUS) / 2), 0) * WIDTH
    last = max(int((max(y, end[1]) + _RADIUS) / 2) + 1, 0) * WIDTH
    band, us, vs = canvas[first:last], _FLAT_U[first:last], _FLAT_V[first:last]
    for pixel in range(len(band)):
        u, v = us[pixel] - x, vs[pixel] - y
        position = min(max((u * along_x + v * along_y) * inverse_length, float32(0)), float32(1))
        u, v = u - position * along_x, v - position * along_y
        band[pixel] += weight * _gaussian(u * u + v * v)


@jit(fastmath=True)
def draw(placed: np.ndarray) -> np.ndarray:
    maps = np.zeros((len(placed), 2, HEIGHT, WIDTH), np.float32)
    horizontal = np.empty(WIDTH, np.float32)
    for frame in range(len(placed)):
        pose = placed[frame]
        for joint in range(JOINTS):
            x, y, confidence = pose[joint, 0], pose[joint, 1], pose[joint, 2]
            if confidence > 0:  # a 2D Gaussian is the product of a horizontal and a vertical one
                for column in range(WIDTH):
                    horizontal[column] = confidence * _gaussian((_U[column] - x) * (_U[column] - x))
                for row in range(max(int((y - _RADIUS) / 2), 0), min(int((y + _RADIUS) / 2) + 1, HEIGHT)):
                    vertical, line = _gaussian((_V[row] - y) * (_V[row] - y)), maps[frame, 0, row]
                    for column in range(WIDTH):
                        line[column] += vertical * horizontal[column]
        canvas = maps[frame, 1].reshape(-1)
        for limb in range(len(LIMBS)):
            start, end = pose[LIMBS[limb, 0]], pose[LIMBS[limb, 1]]
            if start[2] > 0 and end[2] > 0:
                _add_segment(canvas, start, end)
    return maps
