"""What the front end says of each person in a video."""

from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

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
        left, top, right, bottom = self.boxes[len(self.boxes) // 2].round().astype(int).tolist()
        return left, top, right, bottom
