"""The bridge between torch and the kernels. Both sides see the same memory."""

import os
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from gaitfuse.kernels.memory import allocate

_one_at_a_time = threading.Lock()  # Numba's thread pool on macOS and Windows takes no concurrent calls

# Torch's threads are OpenMP's. A second pool beside them, such as TBB's, would fight them for the cores.
if "NUMBA_THREADING_LAYER_PRIORITY" not in os.environ:
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]


def workers() -> int:
    """As many as torch may use, so that `torch.set_num_threads` governs both."""
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def launch(kernel: Callable[..., None], *arguments: Any) -> None:
    threads = torch.get_num_threads()
    with _one_at_a_time:
        numba.set_num_threads(workers())
        if torch.get_num_threads() != threads:  # starting Numba's pool resets OpenMP, which torch shares
            torch.set_num_threads(threads)
        kernel(*arguments)


def aligned(tensor: Tensor) -> np.ndarray:
    array = allocate(*tensor.shape)
    torch.from_numpy(array).copy_(tensor.detach())
    return array


def as_array(x: Tensor) -> np.ndarray:
    """Clips, or images as clips of one frame, with channels last. It copies only what is laid out otherwise."""
    clips = x.detach().permute(0, 2, 3, 4, 1) if x.ndim == 5 else x.detach().permute(0, 2, 3, 1).unsqueeze(1)
    return clips.numpy() if clips.is_contiguous() else aligned(clips)


def as_tensor(array: np.ndarray, axes: int) -> Tensor:
    return torch.from_numpy(np.moveaxis(array if axes == 5 else array[:, 0], -1, 1))
