"""Following one person through frames that show several."""

import numpy as np

from gaitfuse.features.skeleton import bounds

_LONGEST_GAP = 10  # frames
_FARTHEST_STEP = 0.6  # in body sizes
_SHORTEST_PIECE = 5


def follow_one(poses: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The rows of (detections, 17, 3), sorted by frame number, that show the main person: large, clear and moving."""
    if len(np.unique(numbers)) == len(numbers):
        return np.arange(len(numbers))
    low, high = bounds(poses)
    sizes = np.maximum(np.linalg.norm(high - low, axis=1), 1e-6)
    tracks = _link(poses, numbers, sizes)

    def prominence(rows: list[int]) -> float:
        centres = (low[rows] + high[rows]) / 2
        travel = np.linalg.norm(np.ptp(centres, axis=0)) + np.ptp(sizes[rows])
        return float((sizes[rows] * poses[rows, :, 2].mean(1)).sum() * (0.25 + min(travel / sizes[rows].mean(), 1)))

    main, *others = sorted(tracks, key=prominence, reverse=True)
    taken = set(numbers[main].tolist())
    for rows in others:
        # A piece that is never seen beside the main person is that person, lost for a moment.
        if len(rows) >= _SHORTEST_PIECE and taken.isdisjoint(numbers[rows].tolist()):
            joint = min(
                main, key=lambda row: min(abs(numbers[row] - numbers[rows[0]]), abs(numbers[row] - numbers[rows[-1]]))
            )
            end = rows[0] if numbers[joint] < numbers[rows[0]] else rows[-1]
            gap = abs(numbers[joint] - numbers[end])
            if _separation(poses[[joint]], poses[[end]], sizes[[joint]], sizes[[end]])[0, 0] < 1 + 0.03 * gap:
                main = main + rows
                taken.update(numbers[rows].tolist())
    return np.sort(main)


def _separation(one: np.ndarray, other: np.ndarray, one_sizes: np.ndarray, other_sizes: np.ndarray) -> np.ndarray:
    """(one, other): the mean distance between the joints that both have, in body sizes."""
    weights = one[:, None, :, 2] * other[None, :, :, 2]
    apart = np.linalg.norm(one[:, None, :, :2] - other[None, :, :, :2], axis=-1)
    mean = np.ma.divide((apart * weights).sum(-1), weights.sum(-1)).filled(np.inf)
    return mean / np.maximum(one_sizes[:, None], other_sizes[None])


def _link(poses: np.ndarray, numbers: np.ndarray, sizes: np.ndarray) -> list[list[int]]:
    """Join each frame's detections to the tracks that were nearest a moment ago, closest pairs first."""
    tracks: list[list[int]] = []
    alive: list[list[int]] = []
    for rows in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(numbers)) + 1):
        alive = [track for track in alive if numbers[rows[0]] - numbers[track[-1]] <= _LONGEST_GAP]
        last = [track[-1] for track in alive]
        # A track that was seen in the last frame has the first claim, or a spurious one could steal its person.
        cost = _separation(poses[last], poses[rows], sizes[last], sizes[rows])
        cost += 0.02 * (numbers[rows[0]] - numbers[last] - 1)[:, None]
        cost[[len(track) < 3 for track in alive]] += 0.1
        unclaimed = set(rows.tolist())
        while cost.size and cost.min() < _FARTHEST_STEP:
            track, detection = np.unravel_index(cost.argmin(), cost.shape)
            alive[track].append(int(rows[detection]))
            unclaimed.remove(rows[detection])
            cost[track], cost[:, detection] = np.inf, np.inf
        born = [[row] for row in sorted(unclaimed)]
        tracks += born
        alive += born
    return tracks
