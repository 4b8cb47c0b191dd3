"""Arrays from `.npy` files and pickles, without running any code that a file holds."""

import codecs
import io
import pickle
import pickletools
from pathlib import Path
from typing import Any

import numpy as np

from gaitfuse.errors import GaitfuseError, wrap_errors

ARRAY_SUFFIXES = (".npy", ".pkl")


class _Dtype:
    """Stands in for NumPy's own, whose `__setstate__` trusts the file."""

    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(code)
        if self.dtype.kind not in "buif":
            raise pickle.UnpicklingError(f"it holds {self.dtype} values, not numbers")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands in for `ndarray`, which would allocate whatever size a file declares."""

    def __init__(self, *_: object) -> None:
        self.values: np.ndarray = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, shape, kind, by_column, data = state
        self.values = _from_buffer(data, kind, shape, "F" if by_column else "C").values


def _from_buffer(data: bytes | str, kind: _Dtype, shape: tuple[int, ...], order: Any, axes: Any = None) -> _Array:
    array = _Array()
    values = np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, kind.dtype)
    array.values = values.reshape(shape, order=order) if axes is None else values.reshape(shape).transpose(axes)
    return array


_ALLOWED = {
    "ndarray": _Array,
    "_reconstruct": _Array,
    "dtype": _Dtype,
    "_frombuffer": _from_buffer,
    "encode": lambda text, _: codecs.encode(text, "latin1"),  # how protocol 2 spells bytes
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in _ALLOWED or module.partition(".")[0] not in ("numpy", "_codecs"):
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays are loaded")
        return _ALLOWED[name]


def _unpickle(data: bytes) -> np.ndarray:
    """A file cannot make this take much more memory than its own size."""
    for operation, argument, _ in pickletools.genops(data):  # this also checks that each declared length fits
        if operation.name.endswith("PUT") and argument and argument > len(data):
            raise pickle.UnpicklingError("it refers to more objects than the file can hold")
    content = _ArrayUnpickler(io.BytesIO(data), encoding="latin1").load()
    if isinstance(content, _Array):
        return content.values
    if not isinstance(content, list) or not all(isinstance(frame, _Array) for frame in content):
        raise pickle.UnpicklingError(f"it holds a {type(content).__name__}")
    if sum(frame.values.nbytes for frame in content) > 10 * len(data):
        raise pickle.UnpicklingError("its repeated frames would take far more memory than the file")
    return np.stack([frame.values for frame in content])


def read_array(path: Path) -> np.ndarray:
    # A damaged pickle can raise nearly anything.
    with wrap_errors(path, "cannot be read as an array", Exception):
        if path.suffix.lower() == ".npy":
            array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
        else:
            array = _unpickle(path.read_bytes())
    if array.dtype.kind not in "buif":
        raise GaitfuseError(f"{path}: holds {array.dtype} values, not numbers")
    return array
