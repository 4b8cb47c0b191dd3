"""Which pose goes with which silhouette. Frame numbers propose; the shapes that both show confirm or correct."""

from typing import NamedTuple

import numpy as np

from gaitfuse.features.skeleton import LIMBS, bounds
from gaitfuse.io.poses import Poses
from gaitfuse.jit import jit
from gaitfuse.walk import HEIGHT, WIDTH

_BANDS = np.linspace(0.1, 0.9, 8, dtype=np.float32)  # heights, from the head at 0 to the feet at 1
_BAND_WIDTH = 0.07
_SEARCH = 60  # frames on each side of every natural guess
_LEAST_FRAMES = 12
_CONVINCING = 0.5  # a correlation
_BENEFIT_OF_DOUBT = 0.8


class Pairing(NamedTuple):
    offset: int
    """A pose's number less that of its silhouette."""
    note: str | None


class Paired(NamedTuple):
    silhouettes: np.ndarray
    keypoints: np.ndarray | None
    frames: np.ndarray
    notes: list[str]


def pair_frames(
    numbers: np.ndarray, silhouettes: np.ndarray, all_numbers: np.ndarray, tracks: list[Poses], numbers_agree: bool
) -> Paired:
    """One walk's silhouettes with their poses."""
    poses = tracks[0]
    pose_numbers, notes = poses.numbers, list(poses.notes)
    if poses.by_position:
        numbers_agree &= poses.numbers[-1] == len(all_numbers) - 1
        row_for_each_mask = pose_numbers[-1] == len(all_numbers) - 1
        pose_numbers = all_numbers[pose_numbers] if row_for_each_mask else pose_numbers + all_numbers[0]
    offset, note = 0, None
    if not numbers_agree or not np.isin(numbers, pose_numbers).any():
        offset, note = find_offset(numbers, silhouettes, pose_numbers, poses.keypoints)
    frames, shown, posed = np.intersect1d(numbers, pose_numbers - offset, assume_unique=True, return_indices=True)
    notes += [note] if note else []
    if len(frames) < 0.75 * len(numbers):
        notes.append(f"{len(numbers) - len(frames)} of {len(numbers)} silhouettes have no pose and were dropped")
    return Paired(silhouettes[shown], poses.keypoints[posed], frames, notes)


def find_offset(
    silhouette_numbers: np.ndarray, silhouettes: np.ndarray, pose_numbers: np.ndarray, keypoints: np.ndarray
) -> Pairing:
    """Zero, unless another offset clearly fits better. Both lists of numbers ascend."""
    guesses = np.array([0, pose_numbers[0] - silhouette_numbers[0], pose_numbers[-1] - silhouette_numbers[-1]])
    offsets = np.unique(guesses[:, None] + np.arange(-_SEARCH, _SEARCH + 1))
    shapes = _silhouette_shapes(silhouettes), _skeleton_shapes(keypoints)
    fits, overlaps = _correlations(silhouette_numbers, shapes[0], pose_numbers, shapes[1], offsets)
    shorter = min(len(silhouettes), len(keypoints))
    usable = overlaps >= max(_LEAST_FRAMES, shorter / 2)
    # Steps repeat, so an offset a whole stride out fits nearly as well. The true one pairs more frames, and is
    # usually a natural guess.
    misfit = np.where(usable, (1.02 - fits) * shorter / np.maximum(overlaps, 1), np.inf)
    best = int(np.argmin(misfit * np.where(np.isin(offsets, guesses), _BENEFIT_OF_DOUBT, 1)))
    if usable[best] and fits[best] >= _CONVINCING:
        offset = int(offsets[best])
        return Pairing(
            offset, f"pairing corrected: each pose's number is its silhouette's {offset:+d}" if offset else None
        )
    if overlaps[offsets == 0][0]:
        return Pairing(0, "pairing not confirmed: silhouettes and poses are paired by frame number")
    return Pairing(int(guesses[1]), "pairing not confirmed: no frame numbers agree, so the first frames are paired")


def _moments(xs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(frames, 2 · band): where each band's mass lies, beside the whole body's, and how far it spreads."""
    weights = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-6)
    middle = (weights * xs).sum(-1)
    spread = np.sqrt(np.maximum((weights * xs**2).sum(-1) - middle**2, 0))
    return np.concatenate([middle - middle.mean(-1, keepdims=True), spread], -1, dtype=np.float32)


def _in_bands(heights: np.ndarray) -> np.ndarray:
    """(..., points) to (..., band, points)."""
    return np.exp(-0.5 * np.square((heights[..., None, :] - _BANDS[:, None]) / _BAND_WIDTH))


def _silhouette_shapes(silhouettes: np.ndarray) -> np.ndarray:
    bands = _in_bands((np.arange(HEIGHT, dtype=np.float32) + 0.5) / HEIGHT)
    return _moments(np.arange(WIDTH, dtype=np.float32) / HEIGHT, bands @ silhouettes.astype(np.float32))


def _skeleton_shapes(keypoints: np.ndarray) -> np.ndarray:
    low, high = bounds(keypoints)
    height = np.maximum(high - low, 1e-6)[:, 1, None, None] / 0.87  # from the eyes to the ankles, of the whole body
    joints = (keypoints[..., :2] - low[:, None]) / height + np.float32(0.07)
    starts, ends = joints[:, LIMBS[:, 0], None], joints[:, LIMBS[:, 1], None]
    points = (starts + np.linspace(0.1, 1, 4, dtype=np.float32)[:, None] * (ends - starts)).reshape(len(joints), -1, 2)
    seen = np.repeat(keypoints[:, LIMBS, 2].min(-1) > 0, 4, 1)
    return _moments(points[:, None, :, 0].clip(-9, 9), _in_bands(points[..., 1].clip(-9, 9)) * seen[:, None])


@jit(fastmath=True)
def _correlations(
    numbers: np.ndarray, shapes: np.ndarray, other_numbers: np.ndarray, other_shapes: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """At each offset, how alike the two shapes change over time, and in how many frames they were compared."""
    fits, overlaps, size = np.zeros(len(offsets)), np.zeros(len(offsets), np.int64), shapes.shape[1]
    for index, offset in enumerate(offsets):
        sums, other_sums = np.zeros(size), np.zeros(size)
        product = square = other_square = 0.0
        partner = count = 0
        for frame in range(len(numbers)):
            while partner < len(other_numbers) - 1 and other_numbers[partner] < numbers[frame] + offset:
                partner += 1
            if other_numbers[partner] == numbers[frame] + offset:
                count += 1
                for feature in range(size):
                    one, other = np.float64(shapes[frame, feature]), np.float64(other_shapes[partner, feature])
                    sums[feature] += one
                    other_sums[feature] += other
                    product, square, other_square = product + one * other, square + one**2, other_square + other**2
        for feature in range(size if count else 0):
            product -= sums[feature] * other_sums[feature] / count
            square -= sums[feature] ** 2 / count
            other_square -= other_sums[feature] ** 2 / count
        fits[index], overlaps[index] = product / np.sqrt(max(square * other_square, 1e-12)), count
    return fits, overlaps
