"""What the front end says of each person in a video."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from gaitfuse.errors import NoWalkError
from gaitfuse.walk import Walk


@dataclass(frozen=True, eq=False)
class Track:
    """One person's pass through a video. It never changes, so it is safe to share between threads."""

    source: str
    number: int
    """From 1, in the order in which people appear. It is each of the walks' `track`."""
    frames: np.ndarray = field(repr=False)
    times: np.ndarray = field(repr=False)
    """The numbers and the seconds of the frames in which the person was found. They skip any time spent hidden."""
    boxes: np.ndarray = field(repr=False)
    """(frame, 4): left, top, right and bottom, in the pixels of the video as it is displayed."""
    crop: np.ndarray = field(repr=False)
    """A colour picture of the person, uint8 RGB (128, 64, 3). It is never stored in a gallery or a data set."""
    walks: list[Walk]
    reason: str | None = None
    """Why there is no walk."""
    clock: datetime | None = None
    """When the person appears, if the file says when it was recorded."""

    @property
    def seconds(self) -> tuple[float, float]:
        """When the person is first and last seen."""
        return round(float(self.times[0]), 3), round(float(self.times[-1]), 3)

    @property
    def span(self) -> tuple[int, int]:
        """The first and the last frame's numbers."""
        return int(self.frames[0]), int(self.frames[-1])

    @property
    def box(self) -> tuple[int, int, int, int]:
        """Where the person is, halfway through the track."""
        return self.box_at(sum(self.seconds) / 2)

    def box_at(self, seconds: float) -> tuple[int, int, int, int]:
        """Where the person is in the nearest frame in which they were found."""
        left, top, right, bottom = self.boxes[np.abs(self.times - seconds).argmin()].round().astype(int).tolist()
        return left, top, right, bottom

    def clock_at(self, seconds: float) -> str | None:
        """The clock time of a moment in the video, in ISO 8601."""
        if self.clock is None:
            return None
        return (self.clock + timedelta(seconds=round(seconds - self.seconds[0], 3))).isoformat(timespec="seconds")


def require_walks(tracks: Iterable[Track], name: str) -> Iterator[Track]:
    """Pass the tracks on. At their end, raise a `NoWalkError` that says why, if none had a walk."""
    reasons = Counter[str | None]()
    for track in tracks:
        reasons[track.reason] += 1
        yield track
    if None not in reasons:
        causes = [
            f"{reason} ({count} {'track' if count == 1 else 'tracks'})" for reason, count in reasons.most_common(2)
        ]
        raise NoWalkError(f"{name}: no walk found: {'; '.join(causes) or 'nobody is seen'}")
