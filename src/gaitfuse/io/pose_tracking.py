"""Dividing a file's poses into tracks, each one person without a break, and choosing the tracks that are walks."""

from typing import NamedTuple

import numpy as np

from gaitfuse.features.skeleton import HIPS, LIMBS, bounds
from gaitfuse.io.numbering import count_frames

# Distances are in body sizes: the diagonal of the box round a pose's joints.
MAX_GAP = 30  # frames
_MAX_STEP = 0.6  # of the joints, between a track's last pose and its next
_MAX_STEP_PER_MISSED_FRAME = 0.03
_MAX_JUMP = 0.3  # of the trunk, beyond what its speed explains
_MAX_JUMP_PER_MISSED_FRAME = 0.015
_MAX_SIZE_RATIO = 1.3
_MIN_MOVEMENT = 0.025  # of a leg, in a person who is not standing still
_MIN_FRAMES = 10
_TRUNK = [5, 6, 11, 12]
_BONES = LIMBS[6:]  # the arms, trunk and legs


class Track(NamedTuple):
    rows: np.ndarray
    """Indices of its poses, in time order."""
    recording: int
    track_id: int
    """With the recording, what the file says about who this is."""


def find_walks(
    poses: np.ndarray, numbers: np.ndarray, recordings: np.ndarray, track_ids: np.ndarray, one_walk: bool
) -> list[Track]:
    """The walks among clean (poses, 17, 3), the most prominent first.

    The most prominent track (large, clear and moving) is always one. Another is a walk if it lasts and moves, unless
    it is seen beside a more prominent walk and no track id tells them apart.
    """
    low, high = (corner.astype(np.float64) for corner in bounds(poses))
    centres, sizes = (low + high) / 2, np.maximum(np.linalg.norm(high - low, axis=1), 1e-6)
    frames = np.empty_like(numbers)
    tracks = []
    for rows in _group(np.argsort(numbers, kind="stable"), recordings):
        frames[rows] = count_frames(numbers[rows])
        if one_walk and np.diff(frames[rows]).all():
            tracks.append(Track(rows, recordings[rows[0]], 0))
            continue
        ids = track_ids
        if _are_ranks(poses, sizes, frames, track_ids, rows):
            ids = np.zeros_like(track_ids)
        for same_id in _group(rows, ids):
            for linked in _link(poses, sizes, frames, same_id):
                pieces = [linked] if one_walk else _cut_at_jumps(poses, sizes, frames, linked)
                tracks += [Track(piece, recordings[piece[0]], ids[piece[0]]) for piece in pieces]
    if len(tracks) == 1:
        return tracks

    def prominence(track: Track) -> float:
        rows = track.rows
        travel = np.linalg.norm(np.ptp(centres[rows], axis=0)) + np.ptp(sizes[rows])
        return float((sizes[rows] * poses[rows, :, 2].mean(1)).sum() * (0.25 + min(travel / sizes[rows].mean(), 1)))

    walks: list[Track] = []
    taken: dict[tuple[int, int], set[int]] = {}
    for track in sorted(tracks, key=prominence, reverse=True):
        own_frames = frames[track.rows].tolist()
        taken_frames = taken.setdefault((track.recording, track.track_id), set())
        is_alone = len(taken_frames.intersection(own_frames)) < len(own_frames) / 4
        if not walks or (len(own_frames) >= _MIN_FRAMES and is_alone and _moves(poses[track.rows], sizes[track.rows])):
            walks.append(track)
            taken_frames.update(own_frames)
    return walks[:1] if one_walk and not recordings.any() else walks


def _group(rows: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """`rows` divided by their labels, each part in its old order."""
    rows = rows[np.argsort(labels[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1)


def _distances(poses: np.ndarray, sizes: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The mean distance between the joints that two poses share, for rows `one` and `other`, which broadcast."""
    first, second = poses[one].astype(np.float64), poses[other]
    weights = first[..., 2] * second[..., 2]
    total = (np.hypot(first[..., 0] - second[..., 0], first[..., 1] - second[..., 1]) * weights).sum(-1)
    scale = weights.sum(-1) * np.maximum(sizes[one], sizes[other])
    return np.divide(total, scale, out=np.full_like(total, np.inf), where=scale > 0)


def _can_follow(distances: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    return (gaps > 0) & (gaps <= MAX_GAP) & (distances < _MAX_STEP + _MAX_STEP_PER_MISSED_FRAME * (gaps - 1))


def _are_ranks(poses: np.ndarray, sizes: np.ndarray, frames: np.ndarray, ids: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the ids merely count the people in each frame, so that a person's id changes as others come and go."""
    same_ids = _group(rows, ids)
    if len(same_ids) == 1 or len(same_ids) > np.unique(frames[rows], return_counts=True)[1].max():
        return False
    for own in same_ids:
        gaps = np.diff(frames[own])
        if ((gaps == 1) & ~_can_follow(_distances(poses, sizes, own[:-1], own[1:]), gaps)).any():
            return True
    return False


def _link(poses: np.ndarray, sizes: np.ndarray, frames: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Join each frame's poses to the tracks that were nearest a moment ago. `rows` are in time order."""
    gaps = np.diff(frames[rows])
    if _can_follow(_distances(poses, sizes, rows[:-1], rows[1:]), gaps).all():
        return [rows]
    tracks: list[list[int]] = []
    active: list[list[int]] = []
    for in_frame in np.split(rows, np.flatnonzero(gaps) + 1):
        frame = frames[in_frame[0]]
        active = [track for track in active if frame - frames[track[-1]] <= MAX_GAP]
        last = np.array([track[-1] for track in active], np.int64)[:, None]
        distances, waits = _distances(poses, sizes, last, in_frame), frame - frames[last]
        # Tracks that are established, and were seen in the last frame, come first. A spurious one could steal a person.
        is_new = np.array([len(track) < 3 for track in active])[:, None]
        affinity = _can_follow(distances, waits) / (distances + 0.02 * waits + 0.1 * is_new)
        unmatched = set(in_frame.tolist())
        for track, pose in _assign(affinity):
            active[track].append(int(in_frame[pose]))
            unmatched.remove(in_frame[pose])
        started = [[row] for row in sorted(unmatched)]
        tracks += started
        active += started
    return [np.array(track) for track in tracks]


def _assign(affinity: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of a track and a pose: those that are each other's first choice, then the best assignment of the rest."""
    if not affinity.any():
        return []
    first_track = affinity.argmax(0)
    pairs = [(track, pose) for track, pose in enumerate(affinity.argmax(1)) if first_track[pose] == track]
    rest = affinity.copy()
    for track, pose in pairs:
        rest[track], rest[:, pose] = 0, 0
    tracks, poses = rest.nonzero()
    if len(tracks) > 1:
        from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

        tracks, poses = linear_sum_assignment(rest, maximize=True)
    pairs += [(int(track), pose) for track, pose in zip(tracks, poses, strict=True) if rest[track, pose] > 0]
    return [(track, pose) for track, pose in pairs if affinity[track, pose] > 0]


def _running_median(values: np.ndarray, radius: int) -> np.ndarray:
    """Along the first axis. It removes a few frames' glitch, and keeps a lasting step sharp."""
    windows = np.arange(len(values))[:, None] + np.arange(-radius, radius + 1)
    return np.sort(values.take(windows, axis=0, mode="clip"), axis=1)[:, radius]


def _cut_at_jumps(poses: np.ndarray, sizes: np.ndarray, frames: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """A track in pieces, cut where the body's place or size changes at once and for good."""
    with_trunk = np.flatnonzero((poses[rows][:, _TRUNK, 2] > 0).all(1))
    if len(with_trunk) < _MIN_FRAMES:
        return [rows]
    own = rows[with_trunk]
    joints, gaps = poses[own].astype(np.float64), np.diff(frames[own])
    steps = np.diff(_running_median(joints[:, _TRUNK, :2].mean(1), 2), axis=0)
    unexplained = np.linalg.norm(steps - _running_median(steps / gaps[:, None], 4) * gaps[:, None], axis=1)
    jumps = unexplained / _running_median(sizes[own], 2)[1:] > _MAX_JUMP + _MAX_JUMP_PER_MISSED_FRAME * (gaps - 1)

    # Bones, unlike the box, keep their size when the image's edge hides part of the body.
    starts, ends = joints[:, _BONES[:, 0]], joints[:, _BONES[:, 1]]
    is_clear = np.minimum(starts[..., 2], ends[..., 2]) > 0.5 * np.median(joints[:, _TRUNK, 2])
    lengths = np.linalg.norm(starts[..., :2] - ends[..., :2], axis=-1)
    growth = np.diff(_running_median(np.log(np.maximum(lengths, 1e-6)), 2), axis=0)
    is_measured = is_clear[1:] & is_clear[:-1]
    limit = np.log(_MAX_SIZE_RATIO) + 0.01 * (gaps[:, None] - 1)
    changed = np.maximum(((growth > limit) & is_measured).sum(1), ((growth < -limit) & is_measured).sum(1))
    jumps |= changed > np.maximum(is_measured.sum(1) / 2, 3)
    return np.split(rows, with_trunk[1:][jumps])


def _moves(poses: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether a hip, knee or ankle moves more than an estimator's jitter, as they do even on a treadmill."""
    for joint in poses[:, HIPS.start :].swapaxes(0, 1):
        seen = joint[joint[:, 2] > 0.3 * poses[..., 2].max(), :2].astype(np.float64)
        if len(seen) > len(poses) / 2:
            lower, upper = np.quantile(seen, (0.25, 0.75), axis=0)
            if np.linalg.norm(upper - lower) > _MIN_MOVEMENT * np.median(sizes):
                return True
    return False
