"""Silhouettes that were saved as a video or a GIF. They need no detector."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from gaitfuse.errors import require_extra
from gaitfuse.video.frames import MAX_SIDE

_CODEC_NOISE = 24  # grey levels
_SHADOW = 127  # OpenCV's background subtractors mark shadows with this level
_CHECKS_PER_SECOND = 5


def read_mask_video(path: Path) -> Iterator[np.ndarray] | None:
    """Each frame of a black-and-white silhouette video as uint8 (height, width), or None for ordinary footage.

    Footage is recognised from its first few frames that are not blank. Masks are checked to the end of the file,
    because a title card looks like one.
    """
    require_extra("video", "av")
    from gaitfuse.video.decoding import Video

    counts = Counter[str]()
    with Video(path, MAX_SIDE) as video:
        for frame in video.frames(_CHECKS_PER_SECOND):
            counts[_classify(frame.image)] += 1
            if counts["footage"] > 1 + counts["mask"] / 10:
                return None
    return _masks(path) if counts["mask"] > counts["footage"] else None


def _masks(path: Path) -> Iterator[np.ndarray]:
    from gaitfuse.video.decoding import Video

    with Video(path, MAX_SIDE) as video:
        for frame in video.frames():
            grey = cv2.cvtColor(frame.image, cv2.COLOR_RGB2GRAY)
            yield np.zeros_like(grey) if _is_blank(grey) else grey


def _is_blank(grey: np.ndarray) -> bool:
    """One level, apart from a codec's noise. A faint picture with exactly two levels is a label mask."""
    low, high = grey.min(), grey.max()
    if high - low > _CODEC_NOISE:
        return False
    return bool(low > 0 or high == 0 or ((grey > low) & (grey < high)).any())


def _classify(image: np.ndarray) -> Literal["blank", "mask", "footage"]:
    """A mask has no colour, a black or white background, and a figure that is flat inside its outline."""
    step = max(min(image.shape[:2]) // 240, 1)
    image = np.ascontiguousarray(image[::step, ::step])
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    if cv2.absdiff(image, cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)).max() > _CODEC_NOISE:
        return "footage"
    if _is_blank(grey):
        return "blank"
    if np.median(grey) > 127:
        grey = 255 - grey
    tolerance = grey.max() / 10
    figure = (grey > tolerance).view(np.uint8)
    if figure.mean() > 0.6:
        return "footage"
    inside = grey[cv2.erode(figure, np.ones((5, 5), np.uint8)) > 0].astype(int)
    if not len(inside):
        return "blank"
    flat = (np.abs(inside - np.percentile(inside, 90)) <= tolerance) | (np.abs(inside - _SHADOW) <= 4)
    return "mask" if flat.mean() > 0.75 else "footage"
