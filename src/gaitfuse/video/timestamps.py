"""A steady clock from a video's timestamps, which may restart, repeat, be out of order or be missing."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import TypeVar

T = TypeVar("T")

_MAX_DISORDER_SECONDS = 1.0  # a longer step back is a restart


def steady_times(stamped: Iterable[tuple[float | None, T]], frame_seconds: float) -> Iterator[tuple[float, T]]:
    """Replace the timestamps of frames in display order with times that start at 0 and always increase.

    Sound timestamps are kept, gaps included. Any other frame comes `frame_seconds` after the one before it.
    """
    seconds, origin = -frame_seconds, None
    for (stamp, frame), (next_stamp, _) in pairwise(chain(stamped, [(None, None)])):
        expected = seconds + frame_seconds
        is_spike = stamp is not None and next_stamp is not None and next_stamp < stamp - _MAX_DISORDER_SECONDS
        if stamp is None or is_spike:
            seconds = expected
        elif origin is None or stamp - origin < seconds - _MAX_DISORDER_SECONDS:
            seconds, origin = expected, stamp - expected
        elif stamp - origin < seconds + 1e-6:
            seconds = expected
        else:
            seconds = stamp - origin
        yield seconds, frame  # type: ignore[misc]  # the closing None is never the first of a pair
