"""One answer for each pass of a person."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gaitfuse.gallery.gallery import Gallery
from gaitfuse.gallery.results import Match
from gaitfuse.names import clean_name
from gaitfuse.video.tracks import Track
from gaitfuse.walk import Walk


def identify_track(track: Track, gallery: Gallery, *, camera: str = "", false_names: float | None = None) -> Match:
    """Judge a track's walks together. Where it has none, the answer has no candidates, and its `reason` says why.

    Args:
        track: From `FrontEnd.tracks`.
        gallery: The enrolled people.
        camera: The name of the camera that filmed it, where that is known.
        false_names: For this call, in place of the gallery's own.
    """
    if track.walks:
        match = identify_pass([replace(walk, view=camera or walk.view) for walk in track.walks], gallery, false_names)
    else:
        match = Match(track.source, track.span, None, [], 0.0, track.seconds, track.number, walks=0)
        match = replace(match, camera=clean_name(camera) or None, reason=track.reason)
    start, end = match.seconds or track.seconds
    return replace(match, clock=track.clock_at(start), box=track.box_at((start + end) / 2))


def identify_pass(walks: Sequence[Walk], gallery: Gallery, false_names: float | None) -> Match:
    """One answer for one person's walks, in time order. Those that cannot be judged are left out, if any can."""
    if len(walks) > 1:
        walks = [walk for walk in walks if not gallery.problem(walk)] or [max(walks, key=len)]
    (match,) = gallery.identify([_join(walks)], false_names=false_names)
    return replace(match, walks=len(walks))


def _join(walks: Sequence[Walk]) -> Walk:
    first, last = walks[0], walks[-1]
    if len(walks) == 1:
        return first

    def joined(name: str) -> np.ndarray | None:
        arrays = [getattr(walk, name) for walk in walks]
        return None if any(array is None for array in arrays) else np.concatenate(arrays)

    seconds = (first.seconds[0], last.seconds[1]) if first.seconds and last.seconds else None
    return replace(
        first,
        silhouettes=joined("silhouettes"),
        keypoints=joined("keypoints"),
        frames=joined("frames"),
        seconds=seconds,
    )
