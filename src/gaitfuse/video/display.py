"""Decoded pictures as a player shows them: deinterlaced, upright, with square pixels, in 8-bit RGB."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, groupby
from typing import NamedTuple

import av
import cv2
import numpy as np

# FFmpeg's numbers for YUV matrices and transfer functions, which are those of ITU-T H.273.
_UNSPECIFIED, _YCGCO, _BT2020, _PQ = 2, 8, 9, 16
_SCALER_MATRICES = {0, 1, _UNSPECIFIED, 4, 5, 6, 7, _BT2020}


class Picture(NamedTuple):
    frame: av.VideoFrame
    pixel_aspect: float
    """A pixel's width over its height."""


def filter_pictures(pictures: Iterable[tuple[float, Picture]]) -> Iterator[tuple[float, Picture]]:
    """Pass timed pictures through the FFmpeg filters that they need. Most need none."""
    for (filters, *_), run in groupby(pictures, lambda timed: _filter_settings(timed[1].frame)):
        if filters:
            yield from _run_filters(run, filters)
        else:
            yield from run


def _filter_settings(frame: av.VideoFrame) -> tuple[tuple[tuple[str, str], ...], int, int, str]:
    """The filters for a frame, and the properties whose change needs a new filter graph."""
    filters = []
    if frame.colorspace == _YCGCO:
        filters.append(("colorspace", "iall=bt709:ispace=ycgco:all=bt709"))
    elif frame.colorspace not in _SCALER_MATRICES:
        frame.colorspace = _BT2020  # the scaler refuses constant luminance, ICtCp and the like, and this is nearest
    if frame.interlaced_frame:
        filters.append(("yadif", "mode=send_frame"))
    return tuple(filters), frame.width, frame.height, frame.format.name


def _run_filters(
    pictures: Iterator[tuple[float, Picture]], filters: Iterable[tuple[str, str]]
) -> Iterator[tuple[float, Picture]]:
    """Each filter gives one frame for one, though the deinterlacer waits for the next."""
    first = next(pictures)
    frame, graph = first[1].frame, av.filter.Graph()
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1))
    graph.link_nodes(source, *(graph.add(*each) for each in filters), graph.add("buffersink")).configure()
    waiting = deque[tuple[float, float]]()

    def pull() -> Iterator[tuple[float, Picture]]:
        with suppress(av.BlockingIOError, av.EOFError):
            while waiting:
                filtered = graph.vpull()
                seconds, pixel_aspect = waiting.popleft()
                yield seconds, Picture(filtered, pixel_aspect)

    for number, (seconds, picture) in enumerate(chain([first], pictures)):
        waiting.append((seconds, picture.pixel_aspect))
        picture.frame.pts = number  # the deinterlacer drops frames that have none
        graph.vpush(picture.frame)
        yield from pull()
    graph.vpush(None)
    yield from pull()


class Renderer:
    """Converts one video's pictures to RGB images of at most `max_side` pixels."""

    def __init__(self, max_side: int) -> None:
        self._max_side = max_side
        self._reformatter = av.video.reformatter.VideoReformatter()
        self._rendering = threading.Lock()
        self._size: tuple[int, int] | None = None
        self._rotation: int | None = None
        self._matrix = np.eye(2)
        self.scale = 1.0
        """The size of the latest image, relative to the video as it is displayed."""

    def prepare(self, picture: Picture) -> tuple[Callable[[], np.ndarray], tuple[int, int]]:
        """A function that gives the picture's image, and that image's width and height. Pictures come in order."""
        frame, is_pq = picture.frame, picture.frame.color_trc == _PQ
        width, height = self._choose_size(frame.width * picture.pixel_aspect, frame.height)
        self._update_matrix(frame)
        matrix = self._matrix
        frame.color_trc = frame.color_primaries = _UNSPECIFIED  # the scaler refuses some, and is slow with others

        def render() -> np.ndarray:
            with self._rendering:
                image: np.ndarray = self._reformatter.reformat(frame, width, height, "rgb24").to_ndarray()
            if is_pq:
                image = cv2.LUT(image, _PQ_TO_SDR)
            return np.ascontiguousarray(_orient(image, matrix))

        return render, (height, width) if _is_turned(matrix) else (width, height)

    def _choose_size(self, width: float, height: int) -> tuple[int, int]:
        """When only the resolution changes, as in a recorded call, the size is kept so that tracks go on.

        It follows the video where keeping it would stretch people, or lose more than half of the detail.
        """
        scale = min(self._max_side / max(width, height), 1)
        if self._size is not None:
            same_shape = abs(width / height * self._size[1] - self._size[0]) <= 0.02 * self._size[0] + 1
            if same_shape and height * scale <= 2 * self._size[1]:
                return self._size
        self._size, self.scale = (max(round(width * scale), 1), max(round(height * scale), 1)), scale
        return self._size

    def _update_matrix(self, frame: av.VideoFrame) -> None:
        """Side data is read rarely, because reading it keeps a frame in memory until the next garbage collection.

        A frame without a matrix keeps the last, since H.264 may state it only once.
        """
        if frame.rotation != self._rotation:
            self._rotation = frame.rotation
            if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
                self._matrix = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].astype(float)


def _is_turned(matrix: np.ndarray) -> bool:
    return bool(abs(matrix[0, 1]) > abs(matrix[0, 0]))


def _orient(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply the nearest of the eight quarter turns and mirrorings to a matrix that maps (x, y) to (x, y) @ matrix."""
    if _is_turned(matrix):
        image, matrix = cv2.transpose(image), matrix[::-1]
    if matrix[0, 0] < 0:
        image = cv2.flip(image, 1)
    if matrix[1, 1] < 0:
        image = cv2.flip(image, 0)
    return image


def _pq_to_sdr() -> np.ndarray:
    """A tone curve for HDR10, which looks washed out without one. HLG is designed to need none."""
    power = np.linspace(0, 1, 256) ** (1 / 78.84375)
    nits = 10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)  # ST 2084
    light = np.tanh(nits / 203)  # 203 nits is the reference white; highlights above it roll off
    return np.round(255 * light ** (1 / 2.4)).astype(np.uint8)


_PQ_TO_SDR = _pq_to_sdr()
