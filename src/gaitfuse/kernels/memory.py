"""Memory for activations. Fresh pages from the system cost as much as the arithmetic, so a job reuses its own."""

import math
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gaitfuse.kernels.matmul import LINE

_SMALL = 1 << 15  # floats; the C library recycles such blocks well
_job = threading.local()


class Pool(threading.local):
    """The blocks that a job has freed. Each thread has its own, and all go back to the system with the pool."""

    def __init__(self) -> None:
        self.free: list[np.ndarray] = []


@contextmanager
def memory_pool(pool: Pool | None = None) -> Iterator[None]:
    """Allocate from a pool: a new one, or one that outlives this context."""
    outer, _job.free = getattr(_job, "free", None), (pool or Pool()).free
    try:
        yield
    finally:
        _job.free = outer


def allocate(*shape: int) -> np.ndarray:
    """Uninitialised float32 that starts on a cache line."""
    size, free = math.prod(shape), getattr(_job, "free", None)
    if free is None or size < _SMALL:
        space = np.empty(size + LINE, np.float32)
    else:
        block = _take(free, size + LINE)
        space = np.frombuffer(block.data, np.float32)  # every view and tensor made from this one keeps it alive
        weakref.finalize(space, free.append, block)
    start = -space.ctypes.data // 4 % LINE
    return space[start : start + size].reshape(shape)


def _take(free: list[np.ndarray], size: int) -> np.ndarray:
    """The best fit, and of equals the one freed last, which is likeliest to be in cache."""
    fits = [(len(block), -index) for index, block in enumerate(free) if size <= len(block) <= 2 * size]
    if fits:
        return free.pop(-min(fits)[1])
    # Giving one back for each new one keeps walks of ever new lengths from piling blocks up.
    if nearly := [(len(block), index) for index, block in enumerate(free) if size / 2 < len(block) < size]:
        free.pop(max(nearly)[1])
    return np.empty(size, np.float32)
