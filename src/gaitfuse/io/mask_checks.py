"""Whether images are plausible as one frame's silhouette each."""

import cv2
import numpy as np

from gaitfuse.features.robust_alignment import MAX_LABEL, locate_body
from gaitfuse.walk import HEIGHT

AVERAGED = "its images are averages of many frames (gait energy images); each walk's own frames are needed"
SHRUNK = (
    "most silhouettes are mis-scaled, because specks above or below the walker set their height; "
    "import them with `alignment='robust'`"
)
_MIN_BODY_ROWS = 0.85 * HEIGHT
_SAMPLED_FRAMES = 9


def is_photograph(image: np.ndarray) -> bool:
    """Mostly mid-tones, of many different values."""
    return bool(np.mean((image > 40) & (image < 215)) > 0.7 and len(np.unique(image)) > MAX_LABEL)


def is_averaged(mask: np.ndarray) -> bool:
    """In a gait energy image the trunk is solid, and the legs are a broad grey blur. A soft edge is only a thin one."""
    if mask.dtype.kind == "b" or not (peak := mask.max()) > 0:
        return False
    body = mask > 0.08 * peak
    grey = body & (mask < 0.85 * peak)
    if np.count_nonzero(grey) < 0.15 * np.count_nonzero(body) or len(np.unique(mask[grey])) < 16:
        return False
    rows = np.flatnonzero(body.any(1))
    height = rows[-1] + 1 - rows[0]
    side = max(round(height / 12), 3)
    blur = cv2.morphologyEx(grey.view(np.uint8), cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
    trunk, legs = slice(rows[0], rows[0] + height * 4 // 10), slice(rows[0] + height * 7 // 10, rows[-1] + 1)
    return bool(blur[legs].sum() > 0.4 * body[legs].sum() and blur[trunk].sum() < 0.2 * body[trunk].sum())


def is_shrunk(silhouettes: np.ndarray) -> bool:
    """Whether the body is well short of full height in most aligned frames."""
    heights = np.array([bottom - top for _, top, _, bottom in map(locate_body, _sample(silhouettes))])
    return bool(np.mean((heights > 0) & (heights < _MIN_BODY_ROWS)) > 0.5)


def silhouette_doubts(silhouettes: np.ndarray) -> list[str]:
    """What is implausible about a walk's aligned silhouettes. The body's shape is for `walk_problem` to judge."""
    peaks = silhouettes.max((1, 2))
    if not peaks.any():
        return ["every silhouette is blank"]
    if peaks.max() < 128:
        return [f"the silhouettes are nearly black, at most {peaks.max()} of 255; import their masks again"]
    doubts, sample = [], _sample(silhouettes)
    if (blank := np.count_nonzero(peaks == 0)) > 0.1 * len(peaks):
        doubts.append(f"{blank} of {len(peaks)} silhouettes are blank")
    if all(map(is_averaged, sample)):
        doubts.append(AVERAGED)
    elif is_shrunk(silhouettes):
        doubts.append(SHRUNK)
    return doubts


def _sample(silhouettes: np.ndarray) -> np.ndarray:
    return silhouettes[:: -(-len(silhouettes) // _SAMPLED_FRAMES)]
