"""Looking into any module: what it is made of, whether it was customised, and copying it."""

import copy
from typing import Any, TypeVar

from pydantic import BaseModel
from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


def is_customised(layer: nn.Module) -> bool:
    """Whether this one module has hooks, or a method that was replaced on the instance."""
    return any(getattr(layer, hooks) for hooks in _HOOKS) or any(
        callable(value) and callable(getattr(type(layer), name, None)) for name, value in vars(layer).items()
    )


def describe_structure(model: nn.Module) -> str:
    """Each layer's type, settings, parameter shapes and forward hooks: all that can be changed but the weights."""
    layers = []
    for path, layer in model.named_modules():
        settings = {name: value for name, value in vars(layer).items() if not name.startswith("_")}
        described = {name: _describe(value) for name, value in settings.items() if name not in ("training", "card")}
        shapes = [tuple(parameter.shape) for parameter in layer.parameters(recurse=False)]
        hooks = [_describe(hook) for kind in _HOOKS[:2] for hook in getattr(layer, kind).values()]
        layers.append((path, type(layer).__module__, type(layer).__qualname__, described, shapes, hooks))
    return repr(layers)


def _describe(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_describe(item) for item in value]
    if value is None or isinstance(value, int | float | str | BaseModel):
        return value
    return getattr(value, "__qualname__", type(value).__name__)


def unsaved_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Those that `state_dict` leaves out: non-persistent buffers, and tensors that are plain attributes."""
    found: dict[str, Tensor] = {}
    for path, layer in model.named_modules():
        attributes = {name: getattr(layer, name) for name in sorted(layer._non_persistent_buffers_set)} | vars(layer)
        prefix = f"{path}." if path else ""
        found |= {prefix + name: value for name, value in attributes.items() if isinstance(value, Tensor)}
    return found


def frozen_copy(model: Module) -> Module:
    """A deep copy in evaluation mode, which takes no gradients."""
    # `deepcopy` refuses tensors that were computed with gradients, such as those that weight normalisation keeps.
    computed = {id(tensor): tensor.detach().clone() for tensor in unsaved_tensors(model).values() if not tensor.is_leaf}
    frozen = copy.deepcopy(model, computed)
    frozen.eval()
    frozen.zero_grad()
    return frozen.requires_grad_(False)
