"""A constructor's keyword arguments as typed settings."""

import inspect
import json
from collections.abc import Callable, Collection
from enum import Enum
from typing import Any

import pydantic

from gaitfuse.errors import GaitfuseError
from gaitfuse.settings import Settings


class _Arguments(Settings):
    model_config = pydantic.ConfigDict(arbitrary_types_allowed=True)


class _OpenArguments(_Arguments):
    """For a constructor with `**kwargs`."""

    model_config = pydantic.ConfigDict(extra="allow")


def settings_type(constructor: Callable[..., Any], skip: Collection[str] = ()) -> type[Settings]:
    """A new type with a field for each keyword argument of a class or a function, but for those named in `skip`.

    An argument whose default is not data, such as a layer's class, keeps that default and is no field.
    """
    fields: dict[str, Any] = {}
    base = _Arguments
    for name, parameter in typed_parameters(constructor).items():
        annotation, default = parameter.annotation, parameter.default
        if name in skip:
            continue
        if parameter.kind is parameter.VAR_KEYWORD:
            base = _OpenArguments
        elif parameter.kind is parameter.POSITIONAL_ONLY:
            raise GaitfuseError(f"{constructor.__qualname__}: its argument {name} must be accepted by keyword")
        elif parameter.kind is not parameter.VAR_POSITIONAL and (default is parameter.empty or _is_data(default)):
            # Under an alias, since an argument may share its name with one of Pydantic's methods.
            field = pydantic.Field(... if default is parameter.empty else default, alias=name)
            fields[f"argument_{len(fields)}"] = annotation, field
    return pydantic.create_model("Arguments", __base__=base, **fields)


def as_keywords(settings: Settings) -> dict[str, Any]:
    """The arguments to call the constructor with."""
    fields = type(settings).model_fields
    return {(fields[name].alias if name in fields else None) or name: value for name, value in settings}


def typed_parameters(constructor: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    if inspect.isclass(constructor) and constructor.__init__.__module__ == "torch.nn.modules.module":
        return {}  # no constructor of its own
    parameters = inspect.signature(constructor).parameters
    return {name: each.replace(annotation=_annotation(each, constructor)) for name, each in parameters.items()}


def _annotation(parameter: inspect.Parameter, constructor: Callable[..., Any]) -> Any:
    if parameter.annotation is parameter.empty:
        # JSON would otherwise turn a tuple into a list, and a member of an enumeration into its value.
        return (
            type(parameter.default) if type(parameter.default) is tuple or isinstance(parameter.default, Enum) else Any
        )
    if not isinstance(parameter.annotation, str):
        return parameter.annotation
    function = inspect.unwrap(constructor.__init__ if inspect.isclass(constructor) else constructor)
    try:
        return eval(parameter.annotation, function.__globals__)  # the plug-in's own source, as `typing` reads it
    except NameError:  # imported for type checkers only
        return Any


def _is_data(value: Any) -> bool:
    try:
        json.dumps(value.value if isinstance(value, Enum) else value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True
