"""The errors that a segmenter and a pose model add to perfect masks and joints."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from gaitfuse.features.robust_alignment import align_into
from gaitfuse.features.skeleton import MIRRORED
from gaitfuse.jit import jit
from gaitfuse.simulation.camera import BODY_PIXELS, SIZE
from gaitfuse.simulation.config import Cameras, PoseModels, Segmenters
from gaitfuse.simulation.traits import Traits
from gaitfuse.walk import HEIGHT, WIDTH

_FIELD_SIZE = 1024
_JOINT_SIDES = np.array([0, *[1, -1] * 8])
_IS_LIMB = np.array([0] * 7 + [1] * 4 + [0] * 2 + [1] * 4)
_DIFFICULTY, _OCCLUSION = np.array(PoseModels.difficulty), np.array(PoseModels.far_side_occlusion)


@cache
def _noise_fields() -> np.ndarray:
    """Smooth and fine fields of unit deviation, from which every frame takes a window."""
    white = np.random.default_rng(0).standard_normal((2, _FIELD_SIZE, _FIELD_SIZE), np.float32)
    sizes = Segmenters.ripple_pixels, Segmenters.grain_pixels
    fields = np.stack([cv2.GaussianBlur(field, (0, 0), size) for field, size in zip(white, sizes, strict=True)])
    return fields / fields.std((1, 2), keepdims=True)


def segment(masks: np.ndarray, cut_off: np.ndarray, traits: Traits, rng: Generator) -> np.ndarray:
    """Add errors to one walk's masks, and align them. `cut_off` is each frame's share that is cut off below."""
    frames, ground = len(masks), (SIZE + BODY_PIXELS) // 2
    if traits.shadow:
        length, slant, side = BODY_PIXELS * traits.shadow, rng.normal(0, Segmenters.shadow_slant), rng.uniform(-1, 1)
        centre = round(SIZE / 2 + side * length), round(ground - 3 + side * length * slant)
        size = round(length), int(rng.integers(1, 4))
        masks |= cv2.ellipse(np.zeros((SIZE, SIZE), np.uint8), centre, size, np.degrees(slant), 0, 360, 255, -1)
    if traits.cut_off:
        masks *= (np.arange(SIZE) < ground + 4 - BODY_PIXELS * cut_off[:, None])[..., None]
    soft = cv2.GaussianBlur(
        masks.reshape(-1, SIZE), (0, 0), float(traits.blur), sigmaY=float(traits.blur * traits.blur_stretch)
    ).reshape(masks.shape)
    # Holes open where the noise passes a limit, which is low in a face or a garment of the background's colour.
    below = (np.arange(SIZE) - ground) / BODY_PIXELS + 1 - traits.camouflage_top
    hidden = (traits.camouflage > 0) & (below > 0) & (below < traits.camouflage_height)
    hole_limits = np.where(hidden, 1 - 2 * traits.camouflage, 1.5 / max(float(traits.holes), 0.01)).astype(np.float32)
    strengths = np.array([traits.threshold, traits.ripple, traits.grain], np.float32)
    return _threshold(soft, _noise_fields(), rng.integers(_FIELD_SIZE - SIZE, size=(frames, 2)), strengths, hole_limits)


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
                threshold = min(
                    max(level + ripple * smooth[column] + grain * fine[column], np.float32(0.06)), np.float32(0.94)
                )
                missed = smooth[column] + np.float32(0.5) * fine[column] > hole_limits[row]
                mask[row, column] = (line[column] > threshold * np.float32(255)) & ~missed
        if not align_into(mask, silhouettes[frame]):
            align_into(soft[frame], silhouettes[frame])
    return silhouettes


def estimate_pose(
    joints: np.ndarray, towards_camera: np.ndarray, cut_off: np.ndarray, traits: Traits, rng: Generator
) -> np.ndarray:
    """Projected joints (frame, 17, 2) as keypoints in pixels. `traits` have a row for each frame."""
    height = np.ptp(joints[..., 1], axis=1)[:, None, None]
    hidden = (-towards_camera[:, 1:2] * _JOINT_SIDES).clip(0) * _OCCLUSION
    hidden[:, :3] += 0.5 * (-towards_camera[:, :1]).clip(0)  # a face turned away
    error = traits.jitter[:, None] * _DIFFICULTY * (1 + 1.5 * hidden)
    # An arm behind the body is guessed to be nearer to the one in sight.
    pull = traits.far_arm_pull[:, None] * hidden * (_OCCLUSION == 1)
    joints = joints + pull[..., None] * (joints[:, MIRRORED] - joints) / 2
    bias = traits.joint_bias * _DIFFICULTY.clip(1)[:, None]
    joints += height * (bias + error[..., None] * rng.standard_t(4, joints.shape))
    randomness = rng.random(hidden.shape)
    by_visibility = _IS_LIMB * hidden * (0.3 + 0.3 * randomness)
    by_certainty = 0.45 * hidden + 0.2 * randomness * _DIFFICULTY
    drops = np.where(traits.visibility_style[:, None], by_visibility, by_certainty)
    confidence = traits.confidence - traits.confidence_drop[:, None] * drops
    edge = joints[..., 1].max(1, keepdims=True) + height[:, 0] * (0.08 - 1.12 * cut_off[:, None])
    confidence *= np.where(joints[..., 1] > edge, 0.2, 1)  # an estimator puts what it cannot see on the edge
    joints[..., 1] = np.minimum(joints[..., 1], edge)
    keypoints = np.dstack([joints * Cameras.focal_pixels + Cameras.image_centre, confidence.clip(0.05, 1)]).astype(
        np.float32
    )
    swapped = rng.random(len(joints)) < traits.leg_swaps * np.abs(towards_camera[:, 1])
    keypoints[swapped, 13:] = keypoints[swapped][:, MIRRORED[13:]]
    return keypoints
