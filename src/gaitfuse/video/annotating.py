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
from gaitfuse.video.bodies import overlap
from gaitfuse.video.decoding import Video, file_url
from gaitfuse.video.frames import Frame
from gaitfuse.video.tracks import Track

_KNOWN_COLOUR, _UNKNOWN_COLOUR, _NO_WALK_COLOUR = (30, 140, 70), (200, 110, 0), (95, 95, 105)
_NEAR_SECONDS, _GLIMPSE_SECONDS = 0.17, 0.5
_FINE_TIME_BASE = Fraction(1, 12_000)  # coarse enough for MP4 to hold a gap of a day between two frames
_FIXED_RATE_MUXERS = ("avi", "mxf", "ogv")
_H264 = "h264", "yuv420p", {"preset": "veryfast"}
_VP8 = "libvpx", "yuv420p", {"deadline": "realtime", "crf": "10", "b": "8M"}
_OTHER_ENCODERS = {"webm": _VP8, "ogv": _VP8, "gif": ("gif", "rgb8", {})}  # for muxers that take no H.264


class Label(NamedTuple):
    text: str
    known: bool
    track: Track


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
    upcoming, shown = deque(sorted(labels, key=lambda label: label.track.times[0])), list[Label]()
    for frame in frames:
        while upcoming and upcoming[0].track.times[0] <= frame.seconds + _GLIMPSE_SECONDS:
            shown.append(upcoming.popleft())
        shown = [label for label in shown if frame.seconds <= label.track.times[-1] + _GLIMPSE_SECONDS]
        boxes = [
            (label, frame.scale * box) for label in shown if (box := _box_at(label.track, frame.seconds)) is not None
        ]
        image = Image.fromarray(frame.image)
        _draw_boxes(image, boxes)
        yield frame.seconds, image


def _box_at(track: Track, seconds: float) -> np.ndarray | None:
    """None while the person is hidden. Someone whom only the detector saw is shown for long enough to read."""
    reach = _NEAR_SECONDS if track.reason is None else _GLIMPSE_SECONDS
    if np.abs(track.times - seconds).min() > reach:
        return None
    return np.array([np.interp(seconds, track.times, side) for side in track.boxes.T])


def _draw_boxes(image: Image.Image, boxes: Sequence[tuple[Label, np.ndarray]]) -> None:
    canvas, font = ImageDraw.Draw(image), _font(max(min(image.size) // 32, 10))
    for label, box in boxes:
        canvas.rectangle(box.tolist(), outline=_colour(label), width=max(int(font.size) // 8, 1))
    texts = ["".join(letter for letter in label.text if unicodedata.category(letter) != "Cc") for label, _ in boxes]
    sizes = [(font.getlength(text) + 4, 1.25 * font.size) for text in texts]
    places = place_labels([box for _, box in boxes], sizes, image.size)
    for (label, box), (left, _, _, bottom) in zip(boxes, places, strict=True):
        canvas.line((max(left, box[0]), bottom, box[0], box[1]), _colour(label))
    for (label, _), text, place in zip(boxes, texts, places, strict=True):
        canvas.rectangle(place.tolist(), _colour(label))
        canvas.text((place[0] + 2, place[1]), text, "white", font)


def place_labels(
    boxes: Sequence[np.ndarray], sizes: Sequence[tuple[float, float]], image_size: tuple[int, int]
) -> list[np.ndarray]:
    """A place in the image for each box's label: the nearest that is free above its top, or else below."""
    places: list[np.ndarray] = []
    for box, (width, height) in zip(boxes, sizes, strict=True):
        left, first = max(min(box[0], image_size[0] - width), 0), np.clip(box[1] - height, 0, image_size[1] - height)
        tops = [
            *np.arange(first, -1e-6, -height - 1),
            *np.arange(first + height + 1, image_size[1] - height, height + 1),
        ]
        options = [np.array([left, top, left + width, top + height]) for top in tops or [0]]
        places.append(next((each for each in options if not any(overlap(each, taken) for taken in places)), options[0]))
    return places


def _colour(label: Label) -> tuple[int, int, int]:
    if label.track.reason is not None:
        return _NO_WALK_COLOUR
    return _KNOWN_COLOUR if label.known else _UNKNOWN_COLOUR


@lru_cache(4)
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans-Bold.ttf"), size)
