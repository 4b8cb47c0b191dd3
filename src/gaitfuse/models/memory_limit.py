"""Bounds on the tensors that a constructor makes, since its arguments may come from an untrusted file."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gaitfuse.errors import GaitfuseError

_FACTORIES = {
    *(torch.empty, torch.zeros, torch.ones, torch.full, torch.eye, torch.arange, torch.linspace, torch.logspace),
    *(torch.rand, torch.randn, torch.randint, torch.randperm, torch.tril_indices, torch.triu_indices),
}
_SPARE = 512 << 20  # bytes, for lookup tables and a trial run's activations
_LEAST_COST = 64 << 10  # of any new tensor, so that endless small layers are stopped too


class WithoutData(TorchFunctionMode):
    """Makes each new tensor on the meta device, and skips its initialisation, which would import torch's compiler."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if _is_in_place(function):
            return args[0] if args else kwargs["tensor"]
        return function(*args, **kwargs | ({"device": "meta"} if function in _FACTORIES else {}))


class MemoryLimit(TorchFunctionMode):
    """Refuses, before it is allocated, far more memory than the stored tensors justify."""

    def __init__(self, stored: list[Tensor]) -> None:
        super().__init__()
        self._limit = _SPARE + 4 * sum(max(tensor.nbytes, _LEAST_COST) for tensor in stored)
        self._used = 0

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        size = _result_size(function, args, kwargs)
        if function in _FACTORIES:
            self._used += max(size, _LEAST_COST)
        if max(self._used, size) > self._limit:
            raise GaitfuseError("its settings ask for far more memory than its weights take")
        return function(*args, **kwargs)


def _is_in_place(function: Callable[..., Any]) -> bool:
    name = getattr(function, "__name__", "")
    return name.endswith("_") and not name.endswith("__")


def _result_size(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    """In bytes, from a trial on tensors that have shapes and no data."""
    if getattr(function, "__name__", "") == "__get__":
        return 0
    try:
        if _is_in_place(function):  # this may be the first use of its pages
            return max(value.nbytes for value in (*args, *kwargs.values()) if isinstance(value, Tensor))
        kwargs = {key: _without_data(value) for key, value in kwargs.items()}
        result = function(*_without_data(args), **kwargs | ({"device": "meta"} if function in _FACTORIES else {}))
    except Exception:  # it needs the data, as `item` does; a real fault is raised by the real call
        return 0
    return result.nbytes if isinstance(result, Tensor) else 0


def _without_data(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_without_data(item) for item in value)
    return torch.empty(value.shape, dtype=value.dtype, device="meta") if isinstance(value, Tensor) else value
