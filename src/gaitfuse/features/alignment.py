"""From masks of any size to silhouettes of 64 × 44: full height, centred on the body's median column."""

from collections.abc import Callable, Iterable
from functools import partial

import cv2
import numpy as np

from gaitfuse.errors import GaitfuseError, get_choice
from gaitfuse.features import robust_alignment
from gaitfuse.walk import HEIGHT, WIDTH


def _as_opengait(mask: np.ndarray, interpolation: int, least_sum: int) -> np.ndarray | None:
    if mask.dtype != np.uint8 or mask.max() <= 1:
        mask = robust_alignment.foreground(mask) * np.uint8(255)  # OpenGait would drop it or turn it black
    row_sums = mask.sum(1)
    if row_sums.sum() <= least_sum:
        return None
    rows = np.flatnonzero(row_sums)
    body = mask[rows[0] : rows[-1] + 1]
    width = int(HEIGHT * (body.shape[1] / body.shape[0]))
    if width == 0:
        return None
    body = cv2.resize(body, (width, HEIGHT), interpolation=interpolation)
    running = body.sum(0).cumsum()
    centre = int(np.argmax(running > running[-1] / 2))
    if centre == 0:
        return None
    return cv2.copyMakeBorder(body, 0, 0, WIDTH // 2, WIDTH // 2, cv2.BORDER_CONSTANT)[:, centre : centre + WIDTH]


def _side_cut(mask: np.ndarray) -> np.ndarray:
    """For frames that OpenGait or a data set's owners have aligned already, at any of their sizes."""
    height, width = mask.shape
    if mask.dtype != np.uint8 or mask.max() <= 1:
        mask = robust_alignment.foreground(mask) * np.uint8(255)
    if height % HEIGHT or width not in (height, height // HEIGHT * WIDTH):
        raise GaitfuseError(f"aligned silhouettes are 64 × 64, 64 × 44 or a multiple of these, not {height} × {width}")
    cut = (width - height // HEIGHT * WIDTH) // 2
    return cv2.resize(mask[:, cut : width - cut], (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)


# Each gives one aligned frame, or None to drop it.
ALIGNERS: dict[str, Callable[[np.ndarray], np.ndarray | None]] = {
    "robust": robust_alignment.align,
    "opengait": partial(_as_opengait, interpolation=cv2.INTER_CUBIC, least_sum=10_000),
    "opengait-ccpg": partial(_as_opengait, interpolation=cv2.INTER_AREA, least_sum=0),
    "opengait-cut": _side_cut,
}


def against_background(mask: np.ndarray) -> np.ndarray:
    """Where a mask has a plain background other than black, how far each value lies from that. It may have channels."""
    if not all(mask[row, column].any() for row in (0, -1) for column in (0, -1)) or mask.min() < 0:
        return mask
    border = np.concatenate([mask[0], mask[:, 0], mask[:, -1]]).astype(np.float32)
    background = np.percentile(border, 50, 0, method="nearest")
    contrast = np.abs(mask - background)
    half = contrast.max() / 2
    plain = np.mean(np.abs(border - background) < half) > 0.9 and np.mean(contrast > half) > 0.002
    return contrast.astype(mask.dtype) if plain else mask


def align_silhouettes(masks: Iterable[np.ndarray], style: str = "robust") -> tuple[np.ndarray, np.ndarray]:
    """Aligned uint8 silhouettes (kept, 64, 44), and the indices of the masks that were not dropped as empty.

    Masks are (height, width) and may differ in size. `"robust"` ignores specks and takes any mask values;
    `"opengait"` gives OpenGait's pixels.
    """
    align = get_choice(ALIGNERS, style, "alignment style")
    silhouettes, kept = [], []
    for index, mask in enumerate(masks):
        mask = np.asarray(mask)
        if mask.ndim != 2 or mask.dtype.kind not in "buif":
            raise GaitfuseError(f"each mask must be numbers of shape (height, width), not {mask.dtype} {mask.shape}")
        if mask.size and (silhouette := align(against_background(mask))) is not None:
            silhouettes.append(silhouette)
            kept.append(index)
    return np.array(silhouettes, np.uint8).reshape(-1, HEIGHT, WIDTH), np.array(kept, np.int64)
