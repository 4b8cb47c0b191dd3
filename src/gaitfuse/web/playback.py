"""A small copy of a video that any browser can play."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from gaitfuse.errors import wrap_errors
from gaitfuse.files import private_opener
from gaitfuse.progress import with_progress
from gaitfuse.video.decoding import Video

Frames = Iterable[tuple[float, np.ndarray, float]]
"""Each frame's seconds, its RGB image, and that image's size relative to the video as it is displayed."""

_MAX_SIDE, _MAX_FPS = 960, 35
_MILLISECOND = Fraction(1, 1000)
_VP8_OPTIONS = {"deadline": "realtime", "cpu-used": "-12", "crf": "12", "b": "2M", "g": "50"}


@dataclass(frozen=True)
class Playback:
    width: int
    height: int
    """Of the original as it is displayed, in whose pixels the boxes are."""
    seconds: float


def video_frames(path: Path) -> Iterator[tuple[float, np.ndarray, float]]:
    with Video(path, _MAX_SIDE) as video:
        count = round((video.duration or 0) * min(video.fps, _MAX_FPS))
        for frame in with_progress(video.frames(_MAX_FPS), "copying", count):
            yield frame.seconds, frame.image, frame.scale


def write_playback(frames: Frames, out: Path) -> Playback:
    """WebM with VP8, which browsers without patented codecs play too. It has no sound and no metadata."""
    with (
        wrap_errors("The copy for playing", "cannot be written", av.FFmpegError, OSError),
        open(out, "wb", opener=private_opener) as file,
        av.open(file, "w", "webm") as container,
    ):
        stream, ticks = container.add_stream("libvpx", options=dict(_VP8_OPTIONS)), -1
        assert isinstance(stream, av.VideoStream)
        stream.thread_count = 1  # its threads spin while they wait, which is very slow beside other work
        for seconds, image, scale in frames:
            if ticks < 0:
                stream.height, stream.width = (side + side % 2 for side in image.shape[:2])
                stream.pix_fmt, stream.codec_context.time_base = "yuv420p", _MILLISECOND
                height, width = (round(side / scale) for side in image.shape[:2])
            picture, ticks = av.VideoFrame.from_ndarray(image, "rgb24"), max(round(1000 * seconds), ticks + 1)
            picture.pts, picture.time_base = ticks, _MILLISECOND
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return Playback(width, height, ticks / 1000)
