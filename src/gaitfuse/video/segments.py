"""Cutting tracks into walks: the segments in which a person is wholly in view, alone and walking."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gaitfuse.video.decoding import Frame
from gaitfuse.video.observing import Observation
from gaitfuse.video.tracking import MIN_HEIGHT, Tracker

_MIN_WALK_SECONDS = 1.0  # about one stride
_MIN_WALK_FRAMES = 5
_MAX_GAP_SECONDS = 0.25
_CROWDING_MARGIN_SECONDS = 0.135  # two bodies' masks begin to merge a little before their boxes overlap
_STEP_SECONDS = 0.7
_MIN_ANKLE_SWING = 0.011  # of the body's height
_MIN_LEG_CHANGE = 0.15  # of the legs' area
_LEFT_ANKLE, _RIGHT_ANKLE = 15, 16
_FIRST_LEG_ROW = 40


def walks_in_order(tracker: Tracker, frames: Iterable[Frame], dropped: Counter[str]) -> Iterator[list[Observation]]:
    """Walks in order of start. Each is held back only until no open track can give an earlier one.

    `dropped` counts the frames that are left out, by reason.
    """
    waiting: list[list[Observation]] = []
    for tracks in tracker.follow(frames):
        waiting += [walk for track in tracks for walk in _cut_into_walks(track, dropped)]
        waiting.sort(key=lambda walk: (walk[0].number, walk[-1].number))
        while waiting and waiting[0][0].number < tracker.first_open_frame:
            yield waiting.pop(0)


def _cut_into_walks(track: list[Observation], dropped: Counter[str]) -> Iterator[list[Observation]]:
    crowded_times = np.array([observation.seconds for observation in track if observation.crowded])
    usable = []
    for observation in track:
        if (np.abs(crowded_times - observation.seconds) <= _CROWDING_MARGIN_SECONDS).any():
            dropped["crowded"] += 1
        elif observation.height < MIN_HEIGHT:
            dropped["small"] += 1
        elif not observation.in_full_view:
            dropped["cut off"] += 1
        else:
            usable.append(observation)
    for segment in _split_at_gaps(usable, crowded_times, dropped):
        walking = _is_walking(segment)
        dropped["still"] += int((~walking).sum())
        yield from _split_at_gaps(list(compress(segment, walking)), crowded_times, dropped)


def _split_at_gaps(
    observations: list[Observation], crowded_times: np.ndarray, dropped: Counter[str]
) -> Iterator[list[Observation]]:
    """Split at long gaps and at any gap in which people overlapped, and keep the segments that are long enough."""
    seconds = np.array([observation.seconds for observation in observations])
    gaps = np.diff(seconds)
    max_gap = max(_MAX_GAP_SECONDS, 1.5 * np.median(gaps)) if len(gaps) else 0
    crowded_between = np.diff(np.searchsorted(crowded_times, seconds)) > 0
    for indices in np.split(np.arange(len(seconds)), np.flatnonzero((gaps > max_gap) | crowded_between) + 1):
        if len(indices) >= _MIN_WALK_FRAMES and np.ptp(seconds[indices]) >= _MIN_WALK_SECONDS:
            yield [observations[index] for index in indices]
        else:
            dropped["short"] += len(indices)


def _is_walking(segment: list[Observation]) -> np.ndarray:
    """For each frame, whether both the ankles and the mask show the legs swinging, just before it and just after.

    Only the ankles' distance apart counts, which neither a moving camera nor a swap of left and right changes.
    """
    keypoints = np.array([observation.keypoints[:, :2] for observation in segment])
    heights = np.array([[observation.height] for observation in segment], keypoints.dtype)
    ankle_gaps = np.abs(keypoints[:, _LEFT_ANKLE] - keypoints[:, _RIGHT_ANKLE]) / heights
    fps = (len(segment) - 1) / (segment[-1].seconds - segment[0].seconds)
    if fps > 12:  # a median of three frames, so that a single wrong pose is not a step
        ankle_gaps = np.median(sliding_window_view(np.pad(ankle_gaps, ((1, 1), (0, 0)), "edge"), 3, 0), -1)
    window = min(max(round(_STEP_SECONDS * fps), 3), len(segment))
    ankles_swing = np.linalg.norm(sliding_window_view(ankle_gaps, window, 0).std(-1), axis=-1) > _MIN_ANKLE_SWING
    legs = np.array([observation.silhouette[_FIRST_LEG_ROW:].ravel() for observation in segment], np.float32)
    legs_change = [
        np.abs(pixels - np.median(pixels, 1, keepdims=True)).mean() > _MIN_LEG_CHANGE * pixels.mean()
        for pixels in sliding_window_view(legs, window, 0)  # (pixel, frame)
    ]
    swinging = ankles_swing & np.array(legs_change)
    return np.pad(swinging, (0, window - 1), "edge") & np.pad(swinging, (window - 1, 0), "edge")
