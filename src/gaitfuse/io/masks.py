"""A walk's silhouettes from a folder of mask images or from one array."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from gaitfuse.errors import GaitfuseError, format_list, wrap_errors
from gaitfuse.features.alignment import against_background, align_silhouettes
from gaitfuse.files import list_directory
from gaitfuse.io.arrays import ARRAY_SUFFIXES, read_array
from gaitfuse.io.numbering import frame_numbers
from gaitfuse.walk import MAX_FRAMES

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm")
MAX_PIXELS = 8192 * 8192
_PNG = b"\x89PNG"


class Silhouettes(NamedTuple):
    numbers: np.ndarray
    images: np.ndarray
    all_numbers: np.ndarray
    """With those of the dropped masks, which a pose array without numbers still counts."""
    notes: list[str]


def image_names(folder: Path) -> list[str]:
    names = (entry.name for entry in list_directory(folder))
    return [name for name in names if name.lower().endswith(IMAGE_SUFFIXES) and not name.endswith("_gei.png")]


def read_silhouettes(path: Path, style: str) -> Silhouettes:
    unreadable: list[str] = []
    masks: Iterable[np.ndarray]
    if path.is_dir():
        names = image_names(path)
        numbers = frame_numbers([name.rpartition(".")[0] for name in names], path)
        masks = _decoded([f"{path}{os.sep}{names[index]}" for index in numbers.argsort()], unreadable)
        numbers = np.sort(numbers)
    elif path.suffix.lower() in ARRAY_SUFFIXES or not path.exists():
        masks = stack = _mask_stack(path)
        numbers = np.arange(len(stack))
    else:
        raise GaitfuseError(f"{path}: silhouettes are a folder of mask images, or a .npy or .pkl array")
    if not 0 < len(numbers) <= MAX_FRAMES:
        raise GaitfuseError(f"{path}: has {len(numbers):,} mask images; a walk has 1 to {MAX_FRAMES:,}")
    try:
        images, kept = align_silhouettes(masks, style)
    except GaitfuseError as error:
        raise GaitfuseError(f"{path}: {error}") from None
    if not len(kept):
        raise GaitfuseError(unreadable[0] if unreadable else f"{path}: every mask is empty")
    notes = [f"{len(unreadable)} masks were skipped: {format_list(unreadable, 2)}"] if unreadable else []
    if len(kept) + len(unreadable) < len(numbers) / 2:
        notes.append(f"{len(numbers) - len(kept) - len(unreadable)} of {len(numbers)} masks are empty")
    return Silhouettes(numbers[kept], images, numbers, notes)


def is_mask_stack(array: np.ndarray) -> bool:
    return (array.ndim == 3 or (array.ndim == 4 and 1 in array.shape[1::2])) and min(_frames(array).shape[1:]) >= 16


def _frames(array: np.ndarray) -> np.ndarray:
    return array if array.ndim == 3 else array[:, 0] if array.shape[1] == 1 else array[..., 0]


def _mask_stack(path: Path) -> np.ndarray:
    if not path.exists():
        raise GaitfuseError(f"{path}: does not exist")
    array = read_array(path)
    if not is_mask_stack(array):
        raise GaitfuseError(f"{path}: holds an array of {array.shape}, and masks are (frames, height, width)")
    stack = _frames(array)
    if _has_frames_last(stack):
        raise GaitfuseError(f"{path}: its {array.shape} seems to be (height, width, frames); put the frames first")
    return stack


def _has_frames_last(stack: np.ndarray) -> bool:
    """Then each supposed frame is one row over time: a band from side to side, with margins above and below."""
    shown = [frame > 0 for frame in stack[:: len(stack) // 16 + 1] if frame.max() > 0]
    return bool(shown) and np.mean([frame.any(0).all() and not frame[[0, -1]].any() for frame in shown]).item() > 0.6


def _decoded(paths: list[str], unreadable: list[str]) -> Iterator[np.ndarray]:
    """One at a time, since masks can be large. An unreadable one stands as an empty one."""
    for path in paths:
        try:
            yield _as_mask(_decode(path), path)
        except GaitfuseError as error:
            unreadable.append(str(error))
            yield np.empty((0, 0), np.uint8)


def _decode(path: str) -> np.ndarray:
    with wrap_errors(path, "is not a readable image", OSError, cv2.error, Image.DecompressionBombError):
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs a tenth of a small decode)
            data = file.read()
        if data.startswith(_PNG):
            width, height = int.from_bytes(data[16:20]), int.from_bytes(data[20:24])
        else:
            with Image.open(path) as header:
                width, height = header.size
        if width * height > MAX_PIXELS:
            raise GaitfuseError(f"{path}: is {width} × {height} pixels; the limit is 8192 × 8192")
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise GaitfuseError(f"{path}: is damaged or cut short")
    return image


def _as_mask(image: np.ndarray, path: str) -> np.ndarray:
    """One channel."""
    if image.ndim == 2:
        return image
    if image.shape[2] in (2, 4) and image[..., -1].min() != image[..., -1].max():  # a cut-out
        return image[..., -1]
    sample = _brightest(image[::4, ::4])
    if np.mean((sample > 40) & (sample < 215)) > 0.7 and len(np.unique(sample)) > 32:
        raise GaitfuseError(f"{path}: looks like a photograph, not a mask")
    return _brightest(against_background(image[..., :3]))


def _brightest(image: np.ndarray) -> np.ndarray:
    return np.maximum.reduce([image[..., channel] for channel in range(3)])  # far faster than along the last axis
