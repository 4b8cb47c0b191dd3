"""Alignment that stray pixels and mask conventions cannot disturb. It works on runs of foreground along rows.

The kernels use loops for `sum`, `all` and `argmax`, whose compiled forms would load SciPy in every command.
"""

import numpy as np
from numba import njit

from gaitfuse.jit import jit
from gaitfuse.walk import HEIGHT, WIDTH

MAX_LABEL = 32  # a mask with no higher value holds labels, such as body parts, and not shades of grey
_NEARLY_WHITE = 224
_MIN_LABEL_AREA = 0.02  # as a share of the rest of the body
_SHADOW = 127  # as OpenCV's background subtractors mark it
_MIN_AREA, _MIN_HEIGHT = 40, 8
_ROW, _START, _END, _PARENT = range(4)
_AREA, _TOP, _BOTTOM, _LEFT, _RIGHT = range(5)


def align(mask: np.ndarray, box: np.ndarray | None = None) -> np.ndarray | None:
    """The aligned silhouette, or None if the mask shows nobody.

    An int64 `box` gets the body's left, top, right and bottom in the mask.
    """
    silhouette = np.empty((HEIGHT, WIDTH), np.uint8)
    box = np.empty(4, np.int64) if box is None else box
    return silhouette if _align(_as_bytes(mask), silhouette, box) else None


def full_range(mask: np.ndarray) -> np.ndarray:
    """The mask as uint8 in which the person is 255. Soft edges are kept where it is on that scale already."""
    pixels = _as_bytes(mask)
    if mask.dtype == np.uint8 and _is_full_range(pixels):
        return pixels
    return (pixels > _threshold(pixels)) * np.uint8(255)


def _as_bytes(mask: np.ndarray) -> np.ndarray:
    if mask.dtype != np.uint8:
        mask = np.nan_to_num(mask)
        peak = mask.max()
        is_labels = mask.dtype.kind != "f" and peak <= 255
        if mask.dtype.kind == "f" and 1 < peak <= MAX_LABEL:  # labels, unless they are logits
            is_labels = bool(mask.min() >= 0 and (mask % 1 == 0).all())
        mask = mask.clip(0) if is_labels else mask > max(peak / 2, 0)
    is_ready = mask.dtype == np.uint8 and mask.flags.carray  # contiguous and writable, as the kernels are compiled for
    return mask if is_ready else np.array(mask, np.uint8, order="C")


@jit()
def _peak(mask: np.ndarray) -> int:
    peak, pixels = np.uint8(0), mask.reshape(-1)
    for pixel in range(len(pixels)):
        peak = max(peak, pixels[pixel])
    return int(peak)


@jit()
def _threshold(mask: np.ndarray) -> int:
    """Values above this are the person: any label, or else more than half of the brightest value."""
    peak = _peak(mask)
    return 0 if peak <= MAX_LABEL or _has_dim_labels(mask, np.uint8(peak // 2)) else peak // 2


@jit()
def _is_full_range(mask: np.ndarray) -> bool:
    """False for labels, for a dim foreground, and for a mask whose only grey is a marked shadow."""
    peak, pixels = _peak(mask), mask.reshape(-1)
    if peak < _NEARLY_WHITE or _has_dim_labels(mask, np.uint8(peak - 1)):
        return False
    shadow, grey = np.int32(0), np.int32(0)
    for pixel in range(len(pixels)):
        shadow = np.int32(shadow + (pixels[pixel] == _SHADOW))
        grey = np.int32(grey + ((pixels[pixel] > 0) & (pixels[pixel] < 255)))
    return bool(shadow == 0 or shadow < grey)


@jit()
def _has_many_values(pixels: np.ndarray) -> bool:
    seen, count = np.zeros(256, np.bool_), 0
    for value in pixels:
        if not seen[value]:
            seen[value] = True
            count += 1
            if count > MAX_LABEL:
                return True
    return False


@jit()
def _has_dim_labels(mask: np.ndarray, limit: np.uint8) -> bool:
    """Whether values up to `limit` fill flat regions of a mask with few values. Soft edges and JPEG's noise do not."""
    pixels, bright, dim = mask.reshape(-1), np.int32(0), np.int32(0)
    for pixel in range(len(pixels)):
        bright = np.int32(bright + (pixels[pixel] > limit))
        dim = np.int32(dim + ((pixels[pixel] > 0) & (pixels[pixel] <= limit)))
    if dim < _MIN_LABEL_AREA * bright or _has_many_values(pixels):
        return False
    flat = 0
    for row in range(len(mask) - 2):
        for column in range(mask.shape[1] - 2):
            value = mask[row, column]
            if 0 < value <= limit and value != _SHADOW:
                same = 0
                for neighbour in mask[row : row + 3, column : column + 3].flat:
                    same += neighbour == value
                flat += same == 9
    return flat > _MIN_LABEL_AREA * int(bright)


@jit()
def _find_root(runs: np.ndarray, run: int) -> int:
    while runs[run, _PARENT] != run:
        runs[run, _PARENT] = runs[runs[run, _PARENT], _PARENT]
        run = runs[run, _PARENT]
    return run


@jit()
def _connected_runs(mask: np.ndarray) -> np.ndarray:
    """(runs, 4): row, start, end, and the first run of the blob that it belongs to."""
    height, width = mask.shape
    threshold = _threshold(mask)
    counts, total = np.zeros(height, np.int64), 0
    for row in range(height):
        line, after = mask[row], mask[row, 1:]
        starts = int(line[0] > threshold)
        for column in range(width - 1):
            starts += (after[column] > threshold) & (line[column] <= threshold)
        counts[row] = starts
        total += starts
    runs = np.empty((total, 4), np.int32)
    count = above = 0
    for row in range(height):
        first, column = count, 0
        for _ in range(counts[row]):
            while mask[row, column] <= threshold:
                column += 1
            start = column
            while column < width and mask[row, column] > threshold:
                column += 1
            runs[count, _ROW], runs[count, _START], runs[count, _END], runs[count, _PARENT] = row, start, column, count
            while above < first and runs[above, _END] < start:
                above += 1
            for touching in range(above, first):
                if runs[touching, _START] > column:
                    break
                one, other = _find_root(runs, touching), _find_root(runs, count)
                runs[max(one, other), _PARENT] = min(one, other)
            count += 1
        above = first
    for run in range(count):
        runs[run, _PARENT] = _find_root(runs, run)
    return runs


@jit()
def _body_runs(runs: np.ndarray) -> np.ndarray:
    """The largest blob, and the pieces near it that are large enough to be a head, a foot or a bag."""
    blobs = np.zeros((len(runs), 5), np.int32)
    for run in range(len(runs)):
        row, start, end, blob = runs[run, _ROW], runs[run, _START], runs[run, _END], blobs[runs[run, _PARENT]]
        if blob[_AREA] == 0:
            blob[_TOP], blob[_LEFT] = row, start
        blob[_AREA] += end - start
        blob[_BOTTOM], blob[_LEFT], blob[_RIGHT] = row + 1, min(blob[_LEFT], start), max(blob[_RIGHT], end)
    main = blobs[0]
    for blob in blobs:
        if blob[_AREA] > main[_AREA]:
            main = blob
    height, count = main[_BOTTOM] - main[_TOP], 0
    for run in range(len(runs)):
        blob = blobs[runs[run, _PARENT]]
        share = blob[_AREA] / main[_AREA]
        beside = max(blob[_LEFT] - main[_RIGHT], main[_LEFT] - blob[_RIGHT]) / height
        beyond = max(blob[_TOP] - main[_BOTTOM], main[_TOP] - blob[_BOTTOM]) / height
        if beside <= 0.1 and ((share >= 0.01 and beyond <= 0.08) or (share >= 0.08 and beyond <= 0.5)):
            for field in range(4):
                runs[count, field] = runs[run, field]
            count += 1
    return runs[:count]


@njit(inline="always")
def _overlap(start: float, end: float, centre: float, window: float) -> float:
    """The share of an output pixel's window that the span from `start` to `end` covers."""
    return max(min(end, centre + window / 2) - max(start, centre - window / 2), 0.0) / window


@jit()
def _median_column(runs: np.ndarray, width: int) -> tuple[float, int]:
    """Where half of the area lies on each side, to a fraction of a pixel; and the area."""
    steps = np.zeros(width + 1, np.int64)
    area = 0
    for run in range(len(runs)):
        steps[runs[run, _START]] += 1
        steps[runs[run, _END]] -= 1
        area += runs[run, _END] - runs[run, _START]
    column, depth, passed = 0, steps[0], 0
    while passed + depth < area / 2:
        passed, column = passed + depth, column + 1
        depth += steps[column]
    return column + (area / 2 - passed) / depth, area


@jit()
def _find_body(mask: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The body's runs. If there are any, `box` gets their left, top, right and bottom."""
    runs = _connected_runs(mask)
    if len(runs) == 0:
        return runs
    runs = _body_runs(runs)
    left, right = runs[0, _START], runs[0, _END]
    for run in range(len(runs)):
        left, right = min(left, runs[run, _START]), max(right, runs[run, _END])
    box[0], box[1], box[2], box[3] = left, runs[0, _ROW], right, runs[-1, _ROW] + 1
    return runs


@jit()
def align_into(mask: np.ndarray, silhouette: np.ndarray) -> bool:
    """Fill `silhouette` from a uint8 mask, unless the mask shows nobody."""
    return _align(mask, silhouette, np.empty(4, np.int64))


@jit(fastmath=True)
def _align(mask: np.ndarray, silhouette: np.ndarray, box: np.ndarray) -> bool:
    runs = _find_body(mask, box)
    if len(runs) == 0:
        return False
    top = runs[0, _ROW]
    height = runs[-1, _ROW] + 1 - top
    centre, area = _median_column(runs, mask.shape[1])
    if area < _MIN_AREA or height < _MIN_HEIGHT or area == mask.size:
        return False
    # In output pixels. Enlarging needs a window of one source pixel, which makes the averaging bilinear.
    scale = HEIGHT / height
    window = max(scale, 1.0)
    coverage, across = np.zeros((HEIGHT, WIDTH), np.float32), np.empty(WIDTH, np.float32)
    for run in range(len(runs)):
        start, end = (runs[run, _START] - centre) * scale, (runs[run, _END] - centre) * scale
        for column in range(WIDTH):
            across[column] = _overlap(start, end, column + 0.5 - WIDTH / 2, window)
        upper = (runs[run, _ROW] - top) * scale
        for row in range(max(int(upper - window / 2), 0), min(int(upper + scale + window / 2) + 1, HEIGHT)):
            down, line = np.float32(_overlap(upper, upper + scale, row + 0.5, window)), coverage[row]
            for column in range(WIDTH):
                line[column] += down * across[column]
    for row in range(HEIGHT):
        for column in range(WIDTH):
            silhouette[row, column] = min(coverage[row, column] * np.float32(255) + np.float32(0.5), np.float32(255))
    return True
