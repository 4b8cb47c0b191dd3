"""What a segmenter and a pose estimator make of a perfect picture."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from gaitfuse.features.robust_alignment import align_into
from gaitfuse.features.skeleton import MIRRORED
from gaitfuse.jit import jit
from gaitfuse.simulation.camera import BODY_PIXELS, SIZE
from gaitfuse.simulation.traits import Traits
from gaitfuse.walk import HEIGHT, WIDTH

_FOCAL_PIXELS, _IMAGE_CENTRE = 1000, (960, 540)
_JOINT_SIDES = np.array([0, *[1, -1] * 8])
_DIFFICULTY = np.array([0.5] * 5 + [1, 1, 1.3, 1.3, 1.6, 1.6, 1.5, 1.5, 1.3, 1.3, 1.4, 1.4])
_IS_LIMB = np.array([0] * 7 + [1] * 4 + [0] * 2 + [1] * 4)
# How far each joint is hidden when on the far side.
_HIDES = np.array([0.3, 0.6, 0.6, 0.8, 0.8, 0.4, 0.4, 1, 1, 1, 1, 0.4, 0.4, 0.3, 0.3, 0.15, 0.15])


@cache
def _noise() -> np.ndarray:
    """Smooth and fine fields of unit deviation, from which every frame takes a window."""
    white = np.random.default_rng(0).standard_normal((2, 1024, 1024), np.float32)
    fields = np.stack([cv2.GaussianBlur(field, (0, 0), size) for field, size in zip(white, (4, 0.9), strict=True)])
    return fields / fields.std((1, 2), keepdims=True)


def segment(masks: np.ndarray, unseen: np.ndarray, flaws: Traits, rng: Generator) -> np.ndarray:
    """One walk's perfect masks, spoiled and aligned. `unseen` is each frame's share that is cut off below."""
    frames, ground = len(masks), (SIZE + BODY_PIXELS) // 2
    if flaws.shadow:
        reach, slant, side = BODY_PIXELS * flaws.shadow, rng.normal(0, 0.1), rng.uniform(-1, 1)
        centre = round(SIZE / 2 + side * reach), round(ground - 3 + side * reach * slant)
        size = round(reach), int(rng.integers(1, 4))
        masks |= cv2.ellipse(np.zeros((SIZE, SIZE), np.uint8), centre, size, np.degrees(slant), 0, 360, 255, -1)
    if flaws.cut_off:
        masks *= (np.arange(SIZE) < ground + 4 - BODY_PIXELS * unseen[:, None])[..., None]
    soft = cv2.GaussianBlur(
        masks.reshape(-1, SIZE), (0, 0), float(flaws.blur), sigmaY=float(flaws.blur * flaws.stretch)
    ).reshape(masks.shape)
    # Holes open where the noise passes a limit, which is low in a face or a garment of the background's colour.
    below = (np.arange(SIZE) - ground) / BODY_PIXELS + 1 - flaws.camouflage_top
    hidden = (flaws.camouflage > 0) & (below > 0) & (below < flaws.camouflage_height)
    hole_limits = np.where(hidden, 1 - 2 * flaws.camouflage, 1.5 / max(float(flaws.holes), 0.01)).astype(np.float32)
    strengths = np.array([flaws.threshold, flaws.ripple, flaws.grain], np.float32)
    return _threshold(soft, _noise(), rng.integers(1024 - SIZE, size=(frames, 2)), strengths, hole_limits)


@jit(fastmath=True)
def _threshold(
    soft: np.ndarray, noise: np.ndarray, windows: np.ndarray, strengths: np.ndarray, hole_limits: np.ndarray
) -> np.ndarray:
    level, ripple, grain = strengths[0], strengths[1], strengths[2]
    silhouettes, mask = np.zeros((len(soft), HEIGHT, WIDTH), np.uint8), np.empty((SIZE, SIZE), np.uint8)
    for frame in range(len(soft)):
        top, left = windows[frame, 0], windows[frame, 1]
        for row in range(SIZE):
            smooth, fine, line = noise[0, top + row, left:], noise[1, top + row, left:], soft[frame, row]
            for column in range(SIZE):
                bar = min(
                    max(level + ripple * smooth[column] + grain * fine[column], np.float32(0.06)), np.float32(0.94)
                )
                missed = smooth[column] + np.float32(0.5) * fine[column] > hole_limits[row]
                mask[row, column] = (line[column] > bar * np.float32(255)) & ~missed
        if not align_into(mask, silhouettes[frame]):
            align_into(soft[frame], silhouettes[frame])
    return silhouettes


def estimate_pose(
    joints: np.ndarray, towards_camera: np.ndarray, unseen: np.ndarray, flaws: Traits, rng: Generator
) -> np.ndarray:
    """Projected joints (frame, 17, 2) as keypoints in pixels. `flaws` have a row for each frame."""
    height = np.ptp(joints[..., 1], axis=1)[:, None, None]
    hidden = (-towards_camera[:, 1:2] * _JOINT_SIDES).clip(0) * _HIDES
    hidden[:, :3] += 0.5 * (-towards_camera[:, :1]).clip(0)  # a face turned away
    error = flaws.jitter[:, None] * _DIFFICULTY * (1 + 1.5 * hidden)
    # An arm behind the body is guessed to be nearer to the one in sight.
    joints = joints + (flaws.guessing[:, None] * hidden * (_HIDES == 1))[..., None] * (joints[:, MIRRORED] - joints) / 2
    bias = flaws.joint_bias * _DIFFICULTY.clip(1)[:, None]
    joints += height * (bias + error[..., None] * rng.standard_t(4, joints.shape))
    luck = rng.random(hidden.shape)
    doubts = np.where(
        flaws.assured[:, None], _IS_LIMB * hidden * (0.3 + 0.3 * luck), 0.45 * hidden + 0.2 * luck * _DIFFICULTY
    )
    confidence = flaws.confidence - flaws.doubt[:, None] * doubts
    edge = joints[..., 1].max(1, keepdims=True) + height[:, 0] * (0.08 - 1.12 * unseen[:, None])
    confidence *= np.where(joints[..., 1] > edge, 0.2, 1)  # an estimator puts what it cannot see on the edge
    joints[..., 1] = np.minimum(joints[..., 1], edge)
    keypoints = np.dstack([joints * _FOCAL_PIXELS + _IMAGE_CENTRE, confidence.clip(0.05, 1)]).astype(np.float32)
    swapped = rng.random(len(joints)) < flaws.leg_swaps * np.abs(towards_camera[:, 1])
    keypoints[swapped, 13:] = keypoints[swapped][:, MIRRORED[13:]]
    return keypoints
