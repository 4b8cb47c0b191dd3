"""A video file as upright RGB frames, one at a time."""

from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Self

import av
import numpy as np

from gaitfuse.errors import GaitfuseError, wrap_errors

_LONGEST_SIDE = 1920
_MOST_PIXELS = 8192 * 8192
# Plain containers only: a playlist could make FFmpeg read other files, or the network.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,dv,gif"


class Frame(NamedTuple):
    number: int
    seconds: float
    image: np.ndarray
    """uint8 (height, width, 3)."""


class Video:
    def __init__(self, path: Path, max_side: int | None = _LONGEST_SIDE) -> None:
        self.path = path
        with wrap_errors(path, "is not a video that can be read, or is cut short", av.FFmpegError, OSError, ValueError):
            options = {"protocol_whitelist": "file", "format_whitelist": _FORMATS}
            self._container: Any = av.open(f"file:{path.absolute()}", options=options, metadata_errors="ignore")
        stream: Any = self._container.streams.best("video")
        self._stream = stream
        if stream is None or not 0 < stream.width * stream.height <= _MOST_PIXELS:
            self._container.close()
            raise GaitfuseError(f"{path}: has no picture of up to 8192 × 8192 pixels")
        stream.thread_type = "AUTO"
        self.fps = float(stream.average_rate or stream.guessed_rate or 25)
        self.duration = float(stream.duration * stream.time_base) if stream.duration else None
        """As the file declares it."""
        width = stream.width * float(stream.sample_aspect_ratio or 1)
        self.scale = min(max_side / max(width, stream.height), 1) if max_side else 1
        """Of the frames, beside the video as it is displayed."""
        self._size = {"width": max(round(width * self.scale), 1), "height": max(round(stream.height * self.scale), 1)}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._container.close()

    def frames(self, most_per_second: float = np.inf) -> Iterator[Frame]:
        start, due, seconds, converter = None, 0.0, 0.0, av.video.reformatter.VideoReformatter()
        with wrap_errors(self.path, "is damaged or cut short", av.FFmpegError):
            for number, frame in enumerate(self._container.decode(self._stream)):
                stamp = number / self.fps if frame.time is None else frame.time
                start = stamp if start is None else start
                seconds = max(stamp - start, seconds)
                if seconds >= due:
                    due = seconds + 1 / most_per_second
                    image = converter.reformat(frame, format="rgb24", **self._size).to_ndarray()
                    yield Frame(number, seconds, np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90))))
        if start is None or seconds + 1 / self.fps < 0.9 * (self.duration or 0) - 0.5:
            raise GaitfuseError(
                f"{self.path}: is cut short: it ends after {seconds:.1f} s of {self.duration or 0:.1f} s"
            )
