"""Decoding mask images: one for each frame, or a whole walk in one file."""

import functools
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageSequence

from gaitfuse.errors import GaitfuseError, wrap_errors
from gaitfuse.features.alignment import subtract_background
from gaitfuse.files import list_directory
from gaitfuse.io.mask_checks import is_photograph
from gaitfuse.video.file_types import is_video
from gaitfuse.video.mask_video import read_mask_video

IMAGE_SUFFIXES = (".png", ".apng", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".pbm")
MULTI_FRAME_SUFFIXES = (".png", ".apng", ".tif", ".tiff", ".webp")
MAX_PIXELS = 8192 * 8192
_PNG_SIGNATURE = b"\x89PNG"
_MIN_PAGES = 3  # a still image may carry a thumbnail as its second page


def is_frame_name(name: str) -> bool:
    """GREW puts a gait energy image beside each walk's folder."""
    return name.lower().endswith(IMAGE_SUFFIXES) and not name.endswith("_gei.png")


def image_names(folder: Path) -> list[str]:
    return [entry.name for entry in list_directory(folder) if is_frame_name(entry.name)]


def has_images(folder: Path) -> bool:
    with wrap_errors(folder, "cannot be listed", OSError), os.scandir(folder) as entries:
        return any(is_frame_name(entry.name) and not entry.name.startswith(".") for entry in entries)


def is_mask_file(path: Path) -> bool:
    """Whether this one file holds a walk's masks: a mask video, or an animated or multi-page image."""
    if not path.is_file():
        return False
    if is_video(path):
        status = path.stat()
        return _is_mask_video(path.absolute(), status.st_mtime_ns, status.st_ctime_ns)
    if path.suffix.lower() not in MULTI_FRAME_SUFFIXES:
        return False
    try:
        with _reading_image(path), Image.open(path) as image:
            return _frame_count(image) >= _MIN_PAGES
    except GaitfuseError:
        return False


def is_footage(path: Path) -> bool:
    """Whether this is a video that needs the person detector."""
    return is_video(path) and not is_mask_file(path)


@functools.lru_cache(maxsize=1024)
def _is_mask_video(path: Path, *_times: int) -> bool:
    """Cached until the file changes, because the answer takes decoding."""
    try:
        return read_mask_video(path) is not None
    except GaitfuseError:  # the video front end reports it
        return False


def read_mask_file(path: Path) -> Iterator[np.ndarray]:
    """Each frame of a mask video, or of an animated or multi-page image."""
    if is_video(path):
        if (frames := read_mask_video(path)) is None:
            raise GaitfuseError(f"{path}: is ordinary footage, not masks; give it as a video, without poses")
        yield from frames
        return
    with _reading_image(path), Image.open(path) as image:
        if _frame_count(image) < _MIN_PAGES:
            raise GaitfuseError(f"{path}: is a single image; give the folder that holds all of the walk's frames")
        for page in ImageSequence.Iterator(image):
            _check_size(path, *page.size)
            in_colour = page.mode not in ("1", "L", "I", "I;16", "I;16B", "F")
            yield _to_one_channel(np.array(page.convert("RGBA") if in_colour else page), path)


def read_mask_image(path: str) -> np.ndarray:
    """One frame's mask, (height, width). The path is text, as a `Path` costs a tenth of a small image's decoding."""
    with _reading_image(path):
        data = _read_bytes(path)
        if data.startswith(_PNG_SIGNATURE) and data.find(b"acTL", 0, data.find(b"IDAT")) < 0:  # not animated
            _check_size(path, int.from_bytes(data[16:20]), int.from_bytes(data[20:24]))
        else:
            with Image.open(path) as header:
                _check_size(path, *header.size)
                if (count := _frame_count(header)) >= _MIN_PAGES:
                    raise GaitfuseError(f"{path}: holds {count} frames, and so a whole walk; name the file itself")
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise GaitfuseError(f"{path}: is damaged or cut short")
    return _to_one_channel(image, path)


def _read_bytes(path: str) -> bytes:
    """With half of the system calls that `open` makes, each of which hands the GIL to another thread."""
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        return os.read(descriptor, os.fstat(descriptor).st_size)
    finally:
        os.close(descriptor)


def _reading_image(path: Path | str) -> AbstractContextManager[None]:
    return wrap_errors(path, "is not a readable image", Exception)  # a damaged image can raise nearly anything


def _frame_count(image: Image.Image) -> int:
    return getattr(image, "n_frames", 1)


def _check_size(path: Path | str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise GaitfuseError(f"{path}: is {width} × {height} pixels; the limit is 8192 × 8192")


def _to_one_channel(image: np.ndarray, path: Path | str) -> np.ndarray:
    if image.ndim == 2:
        return image
    if image.shape[2] in (2, 4) and image[..., -1].min() != image[..., -1].max():  # a cut-out: use its alpha
        return image[..., -1]
    if is_photograph(_brightest_channel(image[::4, ::4])):
        raise GaitfuseError(f"{path}: looks like a photograph, not a mask")
    return _brightest_channel(subtract_background(image[..., :3]))


def _brightest_channel(image: np.ndarray) -> np.ndarray:
    return np.maximum.reduce([image[..., channel] for channel in range(3)])  # far faster than along the last axis
