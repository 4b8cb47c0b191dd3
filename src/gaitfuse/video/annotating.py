"""A copy of a video with boxes and names drawn on it."""

import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gaitfuse.errors import wrap_errors
from gaitfuse.files import atomic_path
from gaitfuse.progress import with_progress
from gaitfuse.video.decoding import Video

_KNOWN, _UNKNOWN = (30, 140, 70), (200, 110, 0)
_CLOCK = Fraction(1, 90_000)


class Label(NamedTuple):
    text: str
    known: bool
    frames: np.ndarray
    boxes: np.ndarray


def annotate(source: Path, labels: Sequence[Label], out: Path) -> None:
    font_file = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans-Bold.ttf")
    with (
        Video(source) as video,
        atomic_path(out) as draft,
        wrap_errors(out, "cannot be written as a video", av.FFmpegError, ValueError),
        av.open(draft, "w") as container,
    ):
        stream: Any = None
        stamp = -1
        for frame in with_progress(video.frames(), "annotating", round((video.duration or 0) * video.fps)):
            image = Image.fromarray(frame.image)
            if stream is None:
                stream = container.add_stream(
                    "h264", Fraction(video.fps).limit_denominator(1001), options={"preset": "veryfast"}
                )
                stream.width, stream.height = (side + side % 2 for side in image.size)
                stream.pix_fmt, stream.codec_context.time_base = "yuv420p", _CLOCK
                font = ImageFont.truetype(font_file, max(image.height // 32, 10))
            for label in labels:
                if label.frames[0] <= frame.number <= label.frames[-1]:
                    _draw(ImageDraw.Draw(image), label, label.boxes[np.searchsorted(label.frames, frame.number)], font)
            picture = av.VideoFrame.from_image(image)
            stamp = max(round(frame.seconds / _CLOCK), stamp + 1)
            picture.pts, picture.time_base = stamp, _CLOCK
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


def _draw(canvas: ImageDraw.ImageDraw, label: Label, box: np.ndarray, font: ImageFont.FreeTypeFont) -> None:
    colour, corner = _KNOWN if label.known else _UNKNOWN, (max(box[0], 0), max(box[1] - 1.2 * font.size, 0))
    text = "".join(letter for letter in label.text if unicodedata.category(letter) != "Cc")
    canvas.rectangle(box.tolist(), outline=colour, width=max(int(font.size) // 8, 1))
    canvas.rectangle(canvas.textbbox(corner, text, font), colour)
    canvas.text(corner, text, "white", font)
