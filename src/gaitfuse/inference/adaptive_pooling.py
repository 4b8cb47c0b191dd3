"""Adaptive pooling as slices and reductions. The ONNX exporter refuses most of its forms."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_NAME = re.compile(r"adaptive_(avg|max)_pool(\d)d")


class ExportableAdaptivePooling(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        pooling = _NAME.fullmatch(getattr(function, "__name__", ""))
        if pooling is None or len(args) != 2:
            return function(*args, **kwargs)
        x, size = args
        sizes = size if isinstance(size, Sequence) else [size] * int(pooling[2])
        return _pool(x, sizes, torch.mean if pooling[1] == "avg" else torch.amax)


def _pool(x: Tensor, sizes: Sequence[int | None], reduce: Callable[..., Tensor]) -> Tensor:
    """One axis at a time, with PyTorch's bins. A size of None, or the axis's own symbolic size, keeps the axis."""
    for axis, bins in enumerate(sizes, x.ndim - len(sizes)):
        if bins is None or (isinstance(bins, torch.SymInt) and bins == x.shape[axis]):
            continue
        length, pooled = x.shape[axis], []
        for index in range(bins):
            start, stop = index * length // bins, ((index + 1) * length + bins - 1) // bins
            pooled.append(reduce(x.narrow(axis, start, stop - start), axis, keepdim=True))
        x = torch.cat(pooled, axis)
    return x
