"""A track, cut into the stretches in which its person is whole, alone and walking."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gaitfuse.video.observing import Observation
from gaitfuse.video.tracking import LEAST_HEIGHT

SHORTEST_WALK = 1.0  # seconds: about one stride
_LONGEST_GAP = 0.25
_STEP = 0.7
_LEAST_SWING = 0.011  # of the body's height
_LEAST_CHANGE = 0.15  # of the legs' area


def cut_into_walks(track: list[Observation], dropped: Counter[str]) -> Iterator[list[Observation]]:
    """`dropped` counts the frames that are left out, by reason."""
    # Two bodies' masks begin to merge a little before their boxes overlap enough to tell.
    crowded_at = np.array([seen.seconds for seen in track if seen.crowded])
    clear = []
    for seen in track:
        crowded = bool((np.abs(crowded_at - seen.seconds) <= _LONGEST_GAP / 2 + 0.01).any())
        if (
            reason := "crowded"
            if crowded
            else "small"
            if seen.height < LEAST_HEIGHT
            else None
            if seen.whole
            else "cut off"
        ):
            dropped[reason] += 1
        else:
            clear.append(seen)
    for stretch in _stretches(clear, crowded_at, dropped):
        walking = _is_walking(stretch)
        dropped["still"] += int((~walking).sum())
        yield from _stretches(list(compress(stretch, walking)), crowded_at, dropped)


def _stretches(
    observations: list[Observation], breaks: np.ndarray, dropped: Counter[str]
) -> Iterator[list[Observation]]:
    seconds = np.array([seen.seconds for seen in observations])
    longest_gap = max(_LONGEST_GAP, 1.5 * np.median(np.diff(seconds))) if len(seconds) > 1 else 0
    parted = (np.diff(seconds) > longest_gap) | (np.diff(np.searchsorted(breaks, seconds)) > 0)
    for indices in np.split(np.arange(len(seconds)), np.flatnonzero(parted) + 1):
        if len(indices) >= 5 and np.ptp(seconds[indices]) >= SHORTEST_WALK:
            yield [observations[index] for index in indices]
        else:
            dropped["short"] += len(indices)


def _is_walking(stretch: list[Observation]) -> np.ndarray:
    """Whether the legs swing both just before and just after each frame, by the ankles and by the mask alike.

    Only the ankles' distance apart counts, which neither a moving camera nor a swap of left and right changes.
    """
    apart = np.array([np.abs(seen.keypoints[15, :2] - seen.keypoints[16, :2]) / seen.height for seen in stretch])
    rate = (len(stretch) - 1) / (stretch[-1].seconds - stretch[0].seconds)
    if rate > 12:  # a single wrong pose is not a step
        apart = np.median(sliding_window_view(np.pad(apart, ((1, 1), (0, 0)), "edge"), 3, 0), -1)
    window = min(max(round(_STEP * rate), 3), len(stretch))
    swinging = np.linalg.norm(sliding_window_view(apart, window, 0).std(-1), axis=-1) > _LEAST_SWING
    legs = sliding_window_view(np.array([seen.silhouette[40:].ravel() for seen in stretch], np.float32), window, 0)
    swinging &= [np.abs(own - np.median(own, 1, keepdims=True)).mean() > _LEAST_CHANGE * own.mean() for own in legs]
    return np.pad(swinging, (0, window - 1), "edge") & np.pad(swinging, (window - 1, 0), "edge")
