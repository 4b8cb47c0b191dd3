"""Where a scene has changed since the detector last saw it."""

from collections.abc import Iterable

import cv2
import numpy as np

from gaitfuse.video.frames import Frame

_CELLS = 96 * 72
_MIN_CHANGE = 12  # grey levels, in the mean of a cell
_BOX_MARGIN = 0.25  # of a person's height, for their shadow and what they carry
_FALSE_ALARM_MEMORY, _MAX_FALSE_ALARMS = 0.9, 2.2
_MAX_RESTLESS_SHARE = 0.05


class ChangeMap:
    """It learns to ignore small places that keep changing with nobody there, such as a clock printed on the picture."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._size = np.array(size)
        self._grid = np.ceil(self._size * min(np.sqrt(_CELLS / self._size.prod()), 1)).astype(int)
        self._reference: np.ndarray | None = None
        self._people = np.zeros(self._grid[::-1], bool)
        self._false_alarms = np.zeros(self._grid[::-1], np.float32)

    def has_changed(self, frame: Frame, tracked: Iterable[np.ndarray]) -> bool:
        """Whether anything differs from the reference, away from the `tracked` boxes."""
        changed = self._changed(self._thumbnail(frame)) & ~self._people & ~self._cover(tracked)
        restless = cv2.dilate((self._false_alarms > _MAX_FALSE_ALARMS).view(np.uint8), np.ones((3, 5), np.uint8)) > 0
        if restless.mean() < _MAX_RESTLESS_SHARE:
            changed &= ~restless
        return bool(changed.any())

    def remember(self, frame: Frame, detected: Iterable[np.ndarray], tracked: Iterable[np.ndarray]) -> None:
        """Take a frame that the detector saw as the reference."""
        thumbnail, detected = self._thumbnail(frame), list(detected)
        if self._reference is not None:
            false_alarms = self._changed(thumbnail) & ~self._people & ~self._cover(detected)
            self._false_alarms = _FALSE_ALARM_MEMORY * self._false_alarms + false_alarms
        self._reference, self._people = thumbnail, self._cover(tracked)

    def _thumbnail(self, frame: Frame) -> np.ndarray:
        """In two steps, because averaging a whole large image takes as long as decoding several."""
        sampled = cv2.resize(frame.image, (4 * self._grid).tolist(), interpolation=cv2.INTER_LINEAR)
        return cv2.resize(sampled, self._grid.tolist(), interpolation=cv2.INTER_AREA).astype(np.float32)

    def _changed(self, thumbnail: np.ndarray) -> np.ndarray:
        if self._reference is None:
            return np.ones_like(self._people)
        exposure = np.median((thumbnail[::4, ::4] + 1) / (self._reference[::4, ::4] + 1))
        return np.abs(thumbnail - self._reference * np.clip(exposure, 0.8, 1.25)).max(-1) >= _MIN_CHANGE

    def _cover(self, boxes: Iterable[np.ndarray]) -> np.ndarray:
        covered = np.zeros_like(self._people)
        for box in boxes:
            padded = box + _BOX_MARGIN * (box[3] - box[1]) * np.array([-1, -0.5, 1, 0.5])
            left, top, right, bottom = (padded * np.tile(self._grid / self._size, 2)).clip(0).astype(int)
            covered[top : bottom + 1, left : right + 1] = True
        return covered


def has_moved(box: np.ndarray, earlier: Frame, later: Frame) -> bool:
    """Whether much of what is in the box differs between two frames."""
    left, top, right, bottom = box.clip(0).astype(int)
    before, after = (frame.image[top:bottom, left:right].astype(np.int16) for frame in (earlier, later))
    return bool(np.count_nonzero(np.abs(after - before).max(-1) > 2 * _MIN_CHANGE) > 0.2 * after[..., 0].size)
