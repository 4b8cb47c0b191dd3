"""The errors and warnings that users see."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TypeVar

T = TypeVar("T")


class GaitfuseError(ValueError):
    """Something the user can mend. Its message is one line that names the input and the cause."""


class GaitfuseWarning(UserWarning):
    """The job went on, but the user should know how."""


def warn(message: str) -> None:
    warnings.warn(message, GaitfuseWarning, stacklevel=3)


@contextmanager
def blaming(source: object, cause: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about `source` into our one-line error."""
    try:
        yield
    except GaitfuseError:
        raise
    except kinds as error:
        detail = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0] or type(error).__name__
        raise GaitfuseError(f"{source}: {cause} ({detail})") from error


def look_up(options: Mapping[str, T], name: str, kind: str) -> T:
    if name not in options:
        raise GaitfuseError(f"unknown {kind} {name!r}; choose from {', '.join(options)}")
    return options[name]


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise GaitfuseError(f'this needs {", ".join(missing)}; in the gaitfuse folder, run: pip install ".[{extra}]"')


def some(names: Iterable[object], most: int = 4) -> str:
    """The first few names, for a message."""
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def printable(text: str) -> str:
    """With escapes for whatever a terminal would obey and not show."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def first_of(failures: Sequence[str]) -> GaitfuseError:
    return GaitfuseError(failures[0] + (f" (and {len(failures) - 1} more failed)" if len(failures) > 1 else ""))


def require_known_version(source: object, version: int, newest: int) -> None:
    if version > newest:
        raise GaitfuseError(
            f"{source}: has format version {version}, and this gaitfuse reads up to {newest}; upgrade gaitfuse"
        )
