"""Frames with their times, from a decoder or from the caller."""

import math
from collections.abc import Callable, Iterable, Iterator
from numbers import Real
from typing import TypeVar

import cv2
import numpy as np

from gaitfuse.errors import GaitfuseError

T = TypeVar("T")

MAX_SIDE = 8192
WORKING_SIDE = 1920
_MAX_UNCOMPRESSED_PIXELS = 1280 * 960


class Frame:
    """Its image is converted on first use, so a frame that nobody looks at costs only its decoding."""

    def __init__(
        self,
        number: int,
        seconds: float,
        image: np.ndarray | Callable[[], np.ndarray],
        size: tuple[int, int],
        scale: float,
    ) -> None:
        self.number, self._source = number, image
        self._image: np.ndarray | None = None
        self.seconds = seconds
        """It always increases."""
        self.size = size
        """The image's width and height, which can change within a video."""
        self.scale = scale
        """The image's size, relative to the video as it is displayed."""

    @property
    def image(self) -> np.ndarray:
        """uint8 RGB (height, width, 3)."""
        if self._image is None:
            self._image = self._source() if callable(self._source) else self._source
        return self._image

    def release(self) -> None:
        """Keep only the decoder's picture, which is usually half of the image's size, until it is used again."""
        self._image = None

    def compress(self) -> None:
        """Hold a large frame as a JPEG, for when it must wait and will probably not be used again."""
        if self.size[0] * self.size[1] > _MAX_UNCOMPRESSED_PIXELS:
            data = cv2.imencode(".jpg", self.image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1]
            self._source = lambda: np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
        self.release()


def limit_rate(timed: Iterable[tuple[float, T]], max_fps: float) -> Iterator[tuple[int, float, T]]:
    """Number the items, and skip as many as keeps their mean rate within `max_fps`."""
    period, due = 1 / max_fps, -math.inf
    for number, (seconds, item) in enumerate(timed):
        if seconds >= due - period / 20:  # timestamps are rounded
            due = (due if seconds - due < period else seconds) + period
            yield number, seconds, item


def frames_from_pairs(pairs: Iterable[tuple[float, np.ndarray]], name: str, max_fps: float) -> Iterator[Frame]:
    """The caller's images are copied, since a decoder may reuse its buffer."""
    for number, seconds, image in limit_rate(_checked(pairs, name), max_fps):
        scale = min(WORKING_SIDE / max(image.shape[:2]), 1)
        width, height = (max(round(side * scale), 1) for side in image.shape[1::-1])
        copy = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        yield Frame(
            number, seconds, copy if copy.ndim == 3 else cv2.cvtColor(copy, cv2.COLOR_GRAY2RGB), (width, height), scale
        )


def _checked(pairs: Iterable[tuple[float, np.ndarray]], name: str) -> Iterator[tuple[float, np.ndarray]]:
    previous = -math.inf
    for number, pair in enumerate(pairs):
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], Real)):
            raise GaitfuseError(f"{name}: frame {number} is not a pair of its time in seconds and its image")
        seconds, image = float(pair[0]), np.asarray(pair[1])
        if not previous < seconds < math.inf:
            raise GaitfuseError(f"{name}: frame {number} is at {seconds:g} s; each time must be later than the last")
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)) or not image.size:
            raise GaitfuseError(
                f"{name}: frame {number} must be uint8 RGB (height, width, 3) or grey, not {image.dtype} {image.shape}"
            )
        if image.shape[0] * image.shape[1] > MAX_SIDE**2:
            raise GaitfuseError(f"{name}: frame {number} is larger than 8192 × 8192 pixels")
        previous = seconds
        yield seconds, image
