"""Max pooling, which torch does slowly with channels last."""

import numpy as np
from numba import prange

from gaitfuse.jit import jit
from gaitfuse.kernels.vector import LANES, load, maximum, store


@jit(parallel=True)
def halve(x: np.ndarray, out: np.ndarray, workers: int) -> None:
    """2 × 2, on (frame, height, width, channel)."""
    (frames, height, width, channels), line = out.shape, x.shape[2] * x.shape[3]
    for worker in prange(workers):
        for row in range(
            np.intp(worker) * frames * height // workers, (np.intp(worker) + 1) * frames * height // workers
        ):
            for column in range(width):
                for channel in range(0, channels, LANES):
                    at = 2 * (row * line + column * channels) + channel
                    upper = maximum(load(x, at), load(x, at + channels))
                    lower = maximum(load(x, at + line), load(x, at + line + channels))
                    store(out, (row * width + column) * channels + channel, maximum(upper, lower))


@jit(parallel=True)
def over_time(x: np.ndarray, out: np.ndarray, workers: int) -> None:
    """(frame, value) to (value,)."""
    vectors = len(out) // LANES
    for worker in prange(workers):
        first, last = np.intp(worker) * vectors // workers, (np.intp(worker) + 1) * vectors // workers
        for frame in range(len(x)):
            for at in range(first * LANES, last * LANES, LANES):
                value = load(x, frame * len(out) + at)
                store(out, at, maximum(value, load(out, at)) if frame else value)
