"""What a protocol is, and finding one by its registered name or in a TOML file."""

import re
import tomllib
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gaitfuse.arguments import as_keywords, settings_type
from gaitfuse.errors import GaitfuseError, format_list, wrap_errors
from gaitfuse.files import PathLike, as_path
from gaitfuse.plugins import Registry, qualified_name
from gaitfuse.settings import Settings

MEAN_ROW = "mean"


def _join_alternatives(value: Any) -> Any:
    is_list = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
    return "|".join(value) if is_list else value


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression ({error})") from None
    return pattern


Pattern = Annotated[str, BeforeValidator(_join_alternatives), AfterValidator(_check_pattern)]
"""A regular expression that must match a whole label, or a list of them."""
ANY = ".*"


class ProtocolRow(Settings):
    """One row of a protocol's table: which probes search which gallery. It is frozen, so threads may share it."""

    name: str = Field(min_length=1)
    probes: Pattern = ANY
    """The probes' conditions."""
    gallery: Pattern = ANY
    """The gallery's conditions."""
    probe_views: Pattern = ANY
    gallery_views: Pattern = ANY
    views: Literal["pooled", "same", "different"] = "pooled"
    """`pooled` searches one gallery, and leaves out a probe whose person is not in it. The others search each view's
    gallery alone, count such a probe as a miss, and give every pair of views the same weight."""
    each_condition: bool = False
    """Split this row into one for each condition that its probes have."""
    only_with: Pattern | None = None
    """Skip this row, without a note, unless the data has such a condition."""


class Protocol(Settings):
    """The rules by which walks are scored. It is frozen, so threads may share it."""

    rows: tuple[ProtocolRow, ...] = Field(min_length=1)
    name: str = "custom"
    """The registered name or the file's name replaces the default."""
    description: str = ""
    roles: Literal["optional", "required", "ignored"] = "optional"
    """The use of the data's `probe` and `gallery` marks. Without marks, a walk can be on both sides, and never
    matches itself."""
    camera: Pattern = ANY
    """The start of a view's name that identifies its camera."""
    exclude_same_camera: bool = False
    """Hide from each probe its own person's walks from its own camera, as re-identification does."""
    mean: bool = False
    """Add a row with the mean of the others."""

    @model_validator(mode="after")
    def _check_row_names(self) -> Self:
        names = [row.name for row in self.rows if not row.each_condition] + [MEAN_ROW] * self.mean
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"two rows are named {repeated[0]!r}")
        return self

    def camera_of(self, view: str) -> str:
        if (found := re.match(self.camera, view, re.DOTALL)) is None:
            raise GaitfuseError(f"protocol {self.name}: camera {self.camera!r} does not match the view {view!r}")
        return found[0]


ProtocolLike = PathLike | Protocol
ProtocolFactory = Callable[..., Protocol | Mapping[str, Any]]
Factory = TypeVar("Factory", bound=ProtocolFactory)

PROTOCOLS: Registry[ProtocolFactory] = Registry("protocol", "gaitfuse.evaluation.builtin_protocols")


def register_protocol(name: str) -> Callable[[Factory], Factory]:
    """A decorator that makes a protocol available wherever a protocol's name goes.

    The function returns a `Protocol`, or a dictionary with the keys of a protocol's TOML file. Its keyword arguments
    are the protocol's settings, which are checked against their annotations.

    Args:
        name: What `evaluate`, `score` and studies call it.
    """
    if not isinstance(name, str):
        raise GaitfuseError('register_protocol needs a name, as in @register_protocol("mine")')

    def register(factory: Factory) -> Factory:
        if not callable(factory):
            raise GaitfuseError(f"protocol {name}: register a function that returns the protocol")
        PROTOCOLS.add(name, factory, qualified_name(factory))
        return factory

    return register


def load_protocol(protocol: ProtocolLike, settings: Mapping[str, Any] | None = None) -> Protocol:
    """A protocol from its registered name with its `settings`, or from its TOML file."""
    if isinstance(protocol, str) and (protocol in PROTOCOLS or not _is_file_name(protocol)):
        return _build_registered(protocol, settings or {})
    if settings:
        raise GaitfuseError(f"only a registered protocol has settings, so {format_list(settings)} cannot be set")
    if isinstance(protocol, Protocol):
        return protocol
    path = as_path(protocol)
    with wrap_errors(path, "cannot be read", OSError), wrap_errors(path, "is not valid TOML", ValueError):
        table = tomllib.loads(path.read_text("utf-8-sig"))
    return Protocol.parse({"name": path.stem} | table, path)


def _is_file_name(text: str) -> bool:
    return text.lower().endswith(".toml") or as_path(text).is_file()


def _build_registered(name: str, settings: Mapping[str, Any]) -> Protocol:
    factory, source = PROTOCOLS.require(name), f"protocol {name}"
    with wrap_errors(source, "cannot be built", Exception):
        protocol = factory(**as_keywords(settings_type(factory).parse(settings, source)))
    if isinstance(protocol, Protocol):
        return protocol.model_copy(update={"name": name})
    if not isinstance(protocol, Mapping):
        raise GaitfuseError(f"{source}: its function must return a Protocol, not a {type(protocol).__name__}")
    return Protocol.parse({**protocol, "name": name}, source)
