"""Whether images are plausible as one frame's silhouette each."""

import numpy as np

from gaitfuse.features.robust_alignment import MAX_LABEL
from gaitfuse.walk import HEIGHT

AVERAGED = "its images are averages of many frames (gait energy images); each walk's own frames are needed"
SHRUNK = (
    "most silhouettes are mis-scaled, because specks above or below the walker set their height; "
    "import them with `alignment='robust'`"
)
_MIN_BODY_ROWS = 0.8 * HEIGHT
_MIN_LEG_BLUR, _MIN_BLUR_RATIO = 0.055, 2.2
_SAMPLED_FRAMES = 9


def is_photograph(image: np.ndarray) -> bool:
    """Mostly mid-tones, of many different values."""
    return bool(np.mean((image > 40) & (image < 215)) > 0.7 and len(np.unique(image)) > MAX_LABEL)


def is_averaged(mask: np.ndarray) -> bool:
    """In a gait energy image the legs are a broad blur below a crisp head. A soft mask is equally soft all round."""
    if mask.dtype.kind == "b" or not 0 < (peak := mask.max()) < np.inf:
        return False
    body = mask > 0.08 * peak
    grey = body & (mask < 0.85 * peak)
    if np.count_nonzero(grey) < 0.15 * np.count_nonzero(body) or len(np.unique(mask[grey])) <= MAX_LABEL:
        return False
    rows = np.flatnonzero(body.any(1))
    top, height = rows[0], rows[-1] + 1 - rows[0]
    outline = np.hypot(*np.gradient(np.pad(mask.clip(0) / peak, 1)))[1:-1, 1:-1]

    def blur_width(start: float, end: float) -> float:
        """Between two heights: the grey area for each pixel of outline, as a share of the body's height."""
        band = slice(top + int(start * height), top + int(end * height))
        return float(grey[band].sum() / max(outline[band].sum(), 1) / height)

    return blur_width(0.7, 1) > max(_MIN_LEG_BLUR, _MIN_BLUR_RATIO * blur_width(0, 0.3))


def is_shrunk(silhouettes: np.ndarray) -> bool:
    """Whether the body is well short of full height in most aligned frames."""
    filled_rows = (_sample(silhouettes).max(2) > 127).sum(1)  # specks add only a row or two
    return bool(np.mean((filled_rows > 0) & (filled_rows < _MIN_BODY_ROWS)) > 0.5)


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
    if sum(map(is_averaged, sample)) > len(sample) / 2:
        doubts.append(AVERAGED)
    elif is_shrunk(silhouettes):
        doubts.append(SHRUNK)
    return doubts


def _sample(silhouettes: np.ndarray) -> np.ndarray:
    return silhouettes[:: -(-len(silhouettes) // _SAMPLED_FRAMES)]
