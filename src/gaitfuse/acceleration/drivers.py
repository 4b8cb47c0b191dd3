"""Whether a job will run on the CPU, answered without loading torch on a machine that has no GPU."""

import ctypes
import sys
from pathlib import Path

_CUDA_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_ROCM_DEVICE = Path("/dev/kfd")


def runs_on_cpu(device: str) -> bool:
    if device == "cpu" or (device == "auto" and not _has_gpu_driver()):
        return True
    from gaitfuse.models.devices import choose_device

    return choose_device(device).type == "cpu"


def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL(_CUDA_DRIVER)
    except OSError:
        return _ROCM_DEVICE.exists()
    return True
