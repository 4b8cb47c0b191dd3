"""The errors and warnings that users see.

A message names an argument as Python spells it, in backticks: `image_size`, `overwrite=True`. Each interface may
then show it in its own form, as the command line does with its flags.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TypeVar

T = TypeVar("T")


class GaitfuseError(ValueError):
    """A problem that the user can fix. Its message is one line that names the input and the cause."""


class UnknownNameError(GaitfuseError):
    """No model, loss, protocol or other choice has this name."""


class OutputExistsError(GaitfuseError):
    """The output would replace a file or a folder that is not the job's own."""


class BusyError(GaitfuseError):
    """Another job is writing to the same folder."""


class MissingDependencyError(GaitfuseError):
    """The job needs an optional extra that is not installed."""


class FormatVersionError(GaitfuseError):
    """The file was written by a newer gaitfuse."""


class NoWalkError(GaitfuseError):
    """The input is readable, and shows no walk."""


class SeveralPeopleError(GaitfuseError):
    """Walks that should be one person's seem to show several people."""


class JobCancelled(Exception):
    """Raised by a progress callback to stop the job. It is no `GaitfuseError`, so no job skips an input over it."""


class GaitfuseWarning(UserWarning):
    """The job went on, but left something out or has a doubt about its input."""


def warn(message: str) -> None:
    warnings.warn(message, GaitfuseWarning, stacklevel=3)


@contextmanager
def wrap_errors(source: object, cause: str, *kinds: type[Exception]) -> Iterator[None]:
    """Re-raise exceptions of these `kinds` as a one-line `GaitfuseError` about `source`."""
    try:
        yield
    except (GaitfuseError, JobCancelled):
        raise
    except kinds as error:
        detail = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0] or type(error).__name__
        raise GaitfuseError(f"{source}: {cause} ({detail})") from error


def get_choice(choices: Mapping[str, T], name: str, kind: str) -> T:
    if name not in choices:
        raise UnknownNameError(f"unknown {kind} {name!r}; choose from {', '.join(choices)}")
    return choices[name]


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise MissingDependencyError(
            f'this needs {", ".join(missing)}; in the gaitfuse folder, run: pip install ".[{extra}]"'
        )


def require_known_version(source: object, version: int, newest: int) -> None:
    if version > newest:
        raise FormatVersionError(
            f"{source}: has format version {version}, and this gaitfuse reads up to {newest}; upgrade gaitfuse"
        )


def format_list(items: Iterable[object], limit: int = 4) -> str:
    """The first few items, and a count of the rest."""
    listed = [str(item) for item in items]
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


def printable(text: str) -> str:
    """Escape control characters, which a terminal would otherwise obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def combine_failures(failures: Sequence[str]) -> GaitfuseError:
    """One error with the first failure's message, and a count of the rest."""
    return GaitfuseError(failures[0] + (f" (and {len(failures) - 1} more failed)" if len(failures) > 1 else ""))
