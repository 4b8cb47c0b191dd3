"""Choosing a device, and the settings that suit networks to a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TypeVar

import torch
from torch import nn

from gaitfuse.errors import GaitfuseError, wrap_errors

Module = TypeVar("Module", bound=nn.Module)


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with wrap_errors(f"device {name}", "is not a device; give cpu, cuda, cuda:N or mps", RuntimeError):
        device = torch.device(name)
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= present.get(device.type, 0):
        raise GaitfuseError(f"device {name} is not available to this build of torch on this machine")
    return device


def can_compile(device: torch.device) -> bool:
    return (
        device.type == "cuda" and find_spec("triton") is not None and torch.cuda.get_device_capability(device)[0] >= 8
    )


def with_channels_last(model: Module) -> Module:
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            layout = torch.channels_last if layer.weight.ndim == 4 else torch.channels_last_3d
            layer.weight.data = layer.weight.data.to(memory_format=layout)
    return model


@contextmanager
def exact_float32() -> Iterator[None]:
    """cuDNN otherwise rounds float32 convolutions to 10 bits."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before
