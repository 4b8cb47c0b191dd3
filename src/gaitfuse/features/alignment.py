"""From masks of any size to silhouettes of 64 × 44: full height, centred on the body's median column."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from gaitfuse.errors import GaitfuseError, get_choice
from gaitfuse.features import robust_alignment
from gaitfuse.walk import HEIGHT, WIDTH


class MaskSizeError(GaitfuseError):
    """A mask's shape does not suit the alignment. The message leaves the file to the caller."""


class Aligned(NamedTuple):
    silhouettes: np.ndarray
    """uint8 (kept, 64, 44)."""
    kept: np.ndarray
    """The indices of the masks that show someone."""
    boxes: np.ndarray
    """(kept, 4): the body's left, top, right and bottom in its mask."""
    image_sizes: np.ndarray
    """(kept, 2): the mask's height and width."""
    total: int
    """How many masks there were."""


def _align_as_opengait(mask: np.ndarray, interpolation: int, min_sum: int) -> np.ndarray | None:
    mask = robust_alignment.full_range(mask)  # OpenGait would drop a mask of labels, or store it nearly black
    row_sums = cv2.reduce(mask, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)
    if cv2.sumElems(row_sums)[0] <= min_sum:
        return None
    rows = row_sums.nonzero()[0]
    body = mask[rows[0] : rows[-1] + 1]
    width = int(HEIGHT * (body.shape[1] / body.shape[0]))
    if width == 0:
        return None
    body = cv2.resize(body, (width, HEIGHT), interpolation=interpolation)
    running = cv2.reduce(body, 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[0].cumsum()
    centre = int(running.searchsorted(running[-1] // 2, "right"))  # the first column past half of the sum
    if centre in (0, width):
        return None
    return cv2.copyMakeBorder(body, 0, 0, WIDTH // 2, WIDTH // 2, cv2.BORDER_CONSTANT)[:, centre : centre + WIDTH]


def _cut_sides(mask: np.ndarray) -> np.ndarray:
    """For frames that OpenGait or a data set's owners have aligned already, at any of their sizes."""
    height, width = mask.shape
    mask = robust_alignment.full_range(mask)
    if height % HEIGHT or width not in (height, height // HEIGHT * WIDTH):
        raise MaskSizeError(f"aligned silhouettes are 64 × 64, 64 × 44 or a multiple of these, not {height} × {width}")
    cut = (width - height // HEIGHT * WIDTH) // 2
    mask = mask[:, cut : width - cut]
    return mask.copy() if height == HEIGHT else cv2.resize(mask, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)


# Each gives one aligned frame, or None to drop it.
ALIGNERS: dict[str, Callable[[np.ndarray], np.ndarray | None]] = {
    "robust": robust_alignment.align,
    "opengait": partial(_align_as_opengait, interpolation=cv2.INTER_CUBIC, min_sum=10_000),
    "opengait-ccpg": partial(_align_as_opengait, interpolation=cv2.INTER_AREA, min_sum=0),
    "opengait-cut": _cut_sides,
}


def subtract_background(mask: np.ndarray) -> np.ndarray:
    """Where a mask has a plain background other than black, how far each value lies from that. It may have channels."""
    corners = (mask[row, column] for row in (0, -1) for column in (0, -1))
    if not all(corners if mask.ndim == 2 else map(np.any, corners)) or mask.min() < 0:
        return mask
    border = np.concatenate([mask[0], mask[:, 0], mask[:, -1]]).astype(np.float32)
    background = np.percentile(border, 50, 0, method="nearest")
    contrast = np.abs(mask - background)
    half = contrast.max() / 2
    plain = np.mean(np.abs(border - background) < half) > 0.9 and np.mean(contrast > half) > 0.002
    return contrast.astype(mask.dtype) if plain else mask


def align_silhouettes(masks: Iterable[np.ndarray], style: str = "robust") -> tuple[np.ndarray, np.ndarray]:
    """Scale and centre each mask as the models expect.

    Args:
        masks: Arrays of (height, width), which may differ in size, with any mask or label values.
        style: `"robust"` ignores specks; `"opengait"` gives OpenGait's pixels.

    Returns:
        uint8 silhouettes (kept, 64, 44), and the indices of the masks that were not dropped as empty.
    """
    aligned = align_masks(masks, style, locate=False)
    return aligned.silhouettes, aligned.kept


def align_masks(masks: Iterable[np.ndarray], style: str, *, locate: bool) -> Aligned:
    """As `align_silhouettes`. The result's boxes mean something only with `locate`."""
    align = get_choice(ALIGNERS, style, "alignment style")
    if style == "opengait-cut" and not locate and isinstance(masks, np.ndarray) and _is_plain_stack(masks):
        return _cut_stack(masks)
    silhouettes, kept, boxes, sizes, count = [], [], [], [], 0
    for count, given in enumerate(masks, 1):
        mask = np.asarray(given)
        if mask.ndim != 2 or mask.dtype.kind not in "buif":
            raise MaskSizeError(f"each mask must be numbers of shape (height, width), not {mask.dtype} {mask.shape}")
        if not mask.size:
            continue
        mask, box = subtract_background(mask), np.zeros(4, np.int64)
        if style == "robust":  # it finds the box on the way
            silhouette = robust_alignment.align(mask, box)
        else:
            silhouette = align(mask)
            box = _bounding_box(mask) if locate else box
        if silhouette is not None:
            silhouettes.append(silhouette)
            kept.append(count - 1)
            boxes.append(box)
            sizes.append(mask.shape)
    return Aligned(
        np.array(silhouettes, np.uint8).reshape(-1, HEIGHT, WIDTH),
        np.array(kept, np.int64),
        np.array(boxes, np.int64).reshape(-1, 4),
        np.array(sizes, np.int64).reshape(-1, 2),
        count,
    )


def _bounding_box(mask: np.ndarray) -> np.ndarray:
    """Left, top, right and bottom of all that is not background, which is what OpenGait takes for the body."""
    left, top, width, height = cv2.boundingRect(mask if mask.dtype == np.uint8 else robust_alignment.full_range(mask))
    return np.array([left, top, left + width, top + height])


def _is_plain_stack(masks: np.ndarray) -> bool:
    """Of the usual size, on black."""
    is_usual = masks.dtype == np.uint8 and masks.shape[1:] in ((HEIGHT, HEIGHT), (HEIGHT, WIDTH))
    return is_usual and masks.size > 0 and not masks[:, 0, 0].any()


def _cut_stack(stack: np.ndarray) -> Aligned:
    """As `_cut_sides`, for all frames at once: they are treated as one tall mask."""
    total, _, width = stack.shape
    cut = (width - WIDTH) // 2
    tall = robust_alignment.full_range(stack[:, :, cut : width - cut].reshape(-1, WIDTH).copy())
    boxes, sizes = np.zeros((total, 4), np.int64), np.tile(stack.shape[1:], (total, 1))
    return Aligned(tall.reshape(total, HEIGHT, WIDTH), np.arange(total), boxes, sizes, total)
