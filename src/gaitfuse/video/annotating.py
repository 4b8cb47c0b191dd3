"""A copy of a video with boxes and names drawn on it."""

import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import av
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from gaitfuse.errors import wrap_errors
from gaitfuse.files import atomic_path
from gaitfuse.progress import with_progress
from gaitfuse.video.decoding import Frame, Video, file_url

_KNOWN_COLOUR, _UNKNOWN_COLOUR = (30, 140, 70), (200, 110, 0)
_FINE_TIME_BASE = Fraction(1, 12_000)  # coarse enough for MP4 to hold a gap of a day between two frames
_FIXED_RATE_MUXERS = ("avi", "mxf", "ogv")
_H264 = "h264", "yuv420p", {"preset": "veryfast"}
_VP8 = "libvpx", "yuv420p", {"deadline": "realtime", "crf": "10", "b": "8M"}
_OTHER_ENCODERS = {"webm": _VP8, "ogv": _VP8, "gif": ("gif", "rgb8", {})}  # for muxers that take no H.264


class Label(NamedTuple):
    text: str
    known: bool
    frames: np.ndarray
    boxes: np.ndarray
    """(frame, 4), in the pixels of `Video.frames`."""


def annotate(source: Path, labels: Sequence[Label], out: Path) -> None:
    """Write every frame of `source` as it is displayed, without its sound or metadata, in the format of `out`."""
    with (
        Video(source) as video,
        atomic_path(out) as draft,
        wrap_errors(out, "cannot be written in this format; try a name that ends in .mp4", av.FFmpegError, ValueError),
        av.open(file_url(draft), "w") as container,
    ):
        frames = with_progress(video.frames(), "annotating", round((video.duration or 0) * video.fps))
        stream, ticks = None, -1
        for seconds, image in _draw_labels(frames, labels):
            stream = stream or _add_stream(container, image.size, video.fps)
            if image.size != (stream.width, stream.height):
                image = _fit(image, (stream.width, stream.height))
            picture, time_base = av.VideoFrame.from_image(image), stream.codec_context.time_base
            ticks = max(round(seconds / time_base), ticks + 1)
            picture.pts, picture.time_base = ticks, time_base
            container.mux(stream.encode(picture))
        if stream is not None:
            container.mux(stream.encode())


def _add_stream(container: Any, size: tuple[int, int], fps: float) -> Any:
    codec, pixel_format, options = _OTHER_ENCODERS.get(container.format.name, _H264)
    rate = Fraction(fps).limit_denominator(1001)
    stream = container.add_stream(codec, rate, options=dict(options))
    stream.width, stream.height = (side + side % 2 for side in size)  # 4:2:0 needs even sides
    stream.pix_fmt = pixel_format
    stream.codec_context.time_base = 1 / rate if container.format.name in _FIXED_RATE_MUXERS else _FINE_TIME_BASE
    return stream


def _fit(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Pad an odd side by one pixel, or letterbox a frame whose shape differs from the first."""
    if (image.width + image.width % 2, image.height + image.height % 2) == size:
        return image.crop((0, 0, *size))
    return ImageOps.pad(image, size)


def _draw_labels(frames: Iterable[Frame], labels: Sequence[Label]) -> Iterator[tuple[float, Image.Image]]:
    upcoming, shown = deque(sorted(labels, key=lambda label: label.frames[0])), list[Label]()
    for frame in frames:
        while upcoming and upcoming[0].frames[0] <= frame.number:
            shown.append(upcoming.popleft())
        shown = [label for label in shown if frame.number <= label.frames[-1]]
        image = Image.fromarray(frame.image)
        for label in shown:
            _draw_label(image, label, frame.scale * label.boxes[np.searchsorted(label.frames, frame.number)])
        yield frame.seconds, image


def _draw_label(image: Image.Image, label: Label, box: np.ndarray) -> None:
    canvas, font = ImageDraw.Draw(image), _font(max(image.height // 32, 10))
    colour = _KNOWN_COLOUR if label.known else _UNKNOWN_COLOUR
    corner = max(box[0], 0), max(box[1] - 1.2 * font.size, 0)
    text = "".join(letter for letter in label.text if unicodedata.category(letter) != "Cc")
    canvas.rectangle(box.tolist(), outline=colour, width=max(int(font.size) // 8, 1))
    canvas.rectangle(canvas.textbbox(corner, text, font), colour)
    canvas.text(corner, text, "white", font)


@lru_cache(4)
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans-Bold.ttf"), size)
