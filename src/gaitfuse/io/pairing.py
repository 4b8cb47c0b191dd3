"""Which pose goes with which silhouette. Frame numbers suggest a pairing, and the body's shape checks it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gaitfuse.features.skeleton import LIMBS, bounds
from gaitfuse.io.numbering import count_frames, frame_step
from gaitfuse.io.pose_tracking import MAX_GAP
from gaitfuse.io.poses import Poses
from gaitfuse.jit import jit
from gaitfuse.walk import HEIGHT, WIDTH

_BANDS = np.linspace(0.1, 0.9, 8, dtype=np.float32)  # heights, from the head at 0 to the feet at 1
_BAND_WIDTH = 0.07
_SEARCH_RADIUS = 60  # frames on each side of every likely offset
_MIN_OVERLAP = 12  # frames
_MIN_CORRELATION = 0.5
_LIKELY_OFFSET_DISCOUNT = 0.8
_ROUTINE_LOSS = 0.25  # a smaller share of dropped frames is reported, but not as a doubt
_CHUNK = 512  # frames at a time, which bounds the memory


class Paired(NamedTuple):
    silhouettes: np.ndarray
    keypoints: np.ndarray | None
    """None where the poses could not be paired with the silhouettes."""
    frames: np.ndarray
    notes: list[str]
    correction: str | None = None
    """What was changed as a matter of routine: an offset, bystanders left out, or a few dropped frames."""


class _Match(NamedTuple):
    """A way to pair silhouettes with a track."""

    offset: int
    """A pose's number less that of its silhouette."""
    recounted: bool
    """The two were numbered in different units, and each was counted in frames."""
    quality: float


class _Shapes(NamedTuple):
    numbers: np.ndarray
    moments: np.ndarray


def pair_frames(
    numbers: np.ndarray, silhouettes: np.ndarray, all_numbers: np.ndarray, tracks: list[Poses], numbers_agree: bool
) -> Paired:
    """One walk's silhouettes with their poses.

    Args:
        numbers: The silhouettes' frame numbers, ascending.
        silhouettes: Aligned, (frames, 64, 44).
        all_numbers: The numbers of all the source's masks, those that were dropped or are in other walks included.
        tracks: The walks of the pose file.
        numbers_agree: The layout guarantees that equal numbers are one moment.
    """
    paired = _pair_tracks(numbers, silhouettes, all_numbers, tracks, numbers_agree)
    routine = [paired.correction, tracks[0].bystander_note]
    notes = [note for note in tracks[0].notes if note not in routine] + paired.notes
    if dropped := len(numbers) - len(paired.frames):
        note = f"{dropped} of {len(numbers)} silhouettes have no pose and were dropped"
        if dropped < _ROUTINE_LOSS * len(numbers):
            routine.append(note)
        else:
            notes.append(note)
    return paired._replace(notes=notes, correction="; ".join(filter(None, routine)) or None)


def _pair_tracks(
    numbers: np.ndarray, silhouettes: np.ndarray, all_numbers: np.ndarray, tracks: list[Poses], numbers_agree: bool
) -> Paired:
    numbers_agree &= tracks[0].positions in (None, len(all_numbers))
    tracks = [_with_mask_numbers(track, all_numbers) for track in tracks]
    by_number = max(tracks, key=lambda track: _overlap(track.numbers, numbers))
    if numbers_agree and _overlap(by_number.numbers, numbers):
        return _pair(numbers, silhouettes, numbers, by_number.numbers, by_number.keypoints)
    # A track whose numbers are those of the source's other walks belongs to them.
    elsewhere = all_numbers[(all_numbers < numbers[0]) | (all_numbers > numbers[-1])]
    tracks = [track for track in tracks if _overlap(track.numbers, numbers) or not _overlap(track.numbers, elsewhere)]
    if confirmed := _confirmed_pairing(numbers, silhouettes, tracks):
        return confirmed

    if _overlap(by_number.numbers, numbers) or len(tracks) != 1:
        own_numbers, pose_numbers, how = numbers, by_number.numbers, "by frame number"
    else:
        by_number, how = tracks[0], "from their first frames, since no frame numbers agree"
        own_numbers, pose_numbers = count_frames(numbers), count_frames(by_number.numbers)
    if (count := _overlap(pose_numbers, own_numbers)) < len(numbers) / 2:
        note = (
            f"the poses were not used: their pairing is not confirmed, and keeps {count} of {len(numbers)} silhouettes"
        )
        return Paired(silhouettes, None, numbers, [note])
    paired = _pair(numbers, silhouettes, own_numbers, pose_numbers, by_number.keypoints)
    return paired._replace(notes=[f"pairing not confirmed: silhouettes and poses are paired {how}"])


def _with_mask_numbers(track: Poses, all_numbers: np.ndarray) -> Poses:
    """A list without numbers has a pose for each mask, or else for each frame of the video from the first mask on."""
    if track.positions is None:
        return track
    if len(all_numbers) in (track.positions, track.numbers[-1] + 1):
        return track._replace(numbers=all_numbers[track.numbers])
    return track._replace(numbers=track.numbers + all_numbers[0])


def _overlap(numbers: np.ndarray, sorted_numbers: np.ndarray) -> int:
    return int(np.sum(sorted_numbers.searchsorted(numbers, "right") - sorted_numbers.searchsorted(numbers)))


def _pair(
    frames: np.ndarray, silhouettes: np.ndarray, numbers: np.ndarray, pose_numbers: np.ndarray, keypoints: np.ndarray
) -> Paired:
    """Keep the frames where `numbers` and `pose_numbers` are equal."""
    _, kept, kept_poses = np.intersect1d(numbers, pose_numbers, return_indices=True)
    if len(kept) < len(numbers):
        silhouettes = silhouettes[kept]
    return Paired(silhouettes, keypoints[kept_poses], frames[kept], [])


def _confirmed_pairing(numbers: np.ndarray, silhouettes: np.ndarray, tracks: list[Poses]) -> Paired | None:
    """With the track that fits the silhouettes best, and any other that fits them at the same offset."""
    masks = _Shapes(numbers, _in_chunks(_silhouette_moments, silhouettes))
    skeletons = [_Shapes(track.numbers, _in_chunks(_skeleton_moments, track.keypoints)) for track in tracks]
    counted_masks, mask_step = masks._replace(numbers=count_frames(numbers)), frame_step(numbers)
    matches = []
    for index, skeleton in enumerate(skeletons):
        matches.append((_best_offset(masks, skeleton, recounted=False), index))
        if mask_step != 1 or frame_step(skeleton.numbers) != 1:
            counted = skeleton._replace(numbers=count_frames(skeleton.numbers))
            matches.append((_best_offset(counted_masks, counted, recounted=True), index))
    found = [(match, index) for match, index in matches if match is not None]
    if not found:
        return None
    match, best = max(found, key=lambda each: each[0].quality)
    if match.recounted:
        pose_numbers = count_frames(tracks[best].numbers) - match.offset
        paired = _pair(numbers, silhouettes, counted_masks.numbers, pose_numbers, tracks[best].keypoints)
        return paired._replace(correction="pairing corrected: the poses are numbered in other steps than the masks")
    # Tracks that a long gap divides are one walk if the masks go on through it. Those that a jump divides are not.
    chosen, margin = [tracks[best]], MAX_GAP * mask_step
    for track, skeleton in zip(tracks, skeletons, strict=True):
        first, last = track.numbers[0] - margin, track.numbers[-1] + margin
        if all(other.numbers[-1] < first or last < other.numbers[0] for other in chosen):
            (correlation,), (overlap,) = _correlations(*masks, *skeleton, np.array([match.offset]))
            if correlation >= _MIN_CORRELATION and overlap >= _MIN_OVERLAP:
                chosen.append(track)
    pose_numbers = np.concatenate([track.numbers for track in chosen]) - match.offset
    keypoints = np.concatenate([track.keypoints for track in chosen])
    correction = f"pairing corrected: each pose's number is its silhouette's {match.offset:+d}"
    paired = _pair(numbers, silhouettes, numbers, pose_numbers, keypoints)
    return paired._replace(correction=correction if match.offset else None)


def _best_offset(masks: _Shapes, skeleton: _Shapes, recounted: bool) -> _Match | None:
    """The offset at which the two shapes change most alike, if they clearly do."""
    likely = np.array([0, skeleton.numbers[0] - masks.numbers[0], skeleton.numbers[-1] - masks.numbers[-1]])
    offsets = np.unique(likely[:, None] + np.arange(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1))
    correlations, overlaps = _correlations(*masks, *skeleton, offsets)
    shorter = min(len(masks.numbers), len(skeleton.numbers))
    usable = overlaps >= max(_MIN_OVERLAP, shorter / 2)
    # Steps repeat, so an offset that is a whole stride out fits nearly as well. The true one pairs more frames, and
    # is usually one of the likely three.
    quality = np.where(usable, overlaps / (1.02 - correlations), 0)
    quality[np.isin(offsets, likely)] /= _LIKELY_OFFSET_DISCOUNT
    best = int(np.argmax(quality))
    if not usable[best] or correlations[best] < _MIN_CORRELATION:
        return None
    # Counting again must do clearly better than the numbers as they are.
    return _Match(int(offsets[best]), recounted, quality[best] * (_LIKELY_OFFSET_DISCOUNT if recounted else 1))


def _in_chunks(function: Callable[[np.ndarray], np.ndarray], frames: np.ndarray) -> np.ndarray:
    return np.concatenate([function(frames[start : start + _CHUNK]) for start in range(0, len(frames), _CHUNK)])


def _moments(xs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(frames, 2 · band): where each band's mass lies, beside the whole body's, and how far it spreads."""
    weights = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-6)
    middle = (weights * xs).sum(-1)
    spread = np.sqrt(np.maximum((weights * xs**2).sum(-1) - middle**2, 0))
    return np.concatenate([middle - middle.mean(-1, keepdims=True), spread], -1, dtype=np.float32)


def _band_weights(heights: np.ndarray) -> np.ndarray:
    """How much each of (..., points) belongs to each band, as (..., band, points)."""
    return np.exp(-0.5 * np.square((heights[..., None, :] - _BANDS[:, None]) / _BAND_WIDTH))


def _silhouette_moments(silhouettes: np.ndarray) -> np.ndarray:
    bands = _band_weights((np.arange(HEIGHT, dtype=np.float32) + 0.5) / HEIGHT)
    return _moments(np.arange(WIDTH, dtype=np.float32) / HEIGHT, bands @ silhouettes.astype(np.float32))


def _skeleton_moments(keypoints: np.ndarray) -> np.ndarray:
    low, high = bounds(keypoints)
    height = np.maximum(high - low, 1e-6)[:, 1, None, None] / 0.87  # from the eyes to the ankles, of the whole body
    joints = (keypoints[..., :2] - low[:, None]) / height + np.float32(0.07)
    starts, ends = joints[:, LIMBS[:, 0], None], joints[:, LIMBS[:, 1], None]
    points = (starts + np.linspace(0.1, 1, 4, dtype=np.float32)[:, None] * (ends - starts)).reshape(len(joints), -1, 2)
    seen = np.repeat(keypoints[:, LIMBS, 2].min(-1) > 0, 4, 1)
    return _moments(points[:, None, :, 0].clip(-9, 9), _band_weights(points[..., 1].clip(-9, 9)) * seen[:, None])


@jit(fastmath=True)
def _correlations(
    numbers: np.ndarray, shapes: np.ndarray, other_numbers: np.ndarray, other_shapes: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """At each offset, how alike the two shapes change over time, and in how many frames they were compared."""
    correlations, overlaps, size = np.zeros(len(offsets)), np.zeros(len(offsets), np.int64), shapes.shape[1]
    for index, offset in enumerate(offsets):
        sums, other_sums = np.zeros(size), np.zeros(size)
        product = square = other_square = 0.0
        partner = count = 0
        first = np.searchsorted(numbers, other_numbers[0] - offset)
        for frame in range(first, np.searchsorted(numbers, other_numbers[-1] - offset, side="right")):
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
        correlations[index], overlaps[index] = product / np.sqrt(max(square * other_square, 1e-12)), count
    return correlations, overlaps
