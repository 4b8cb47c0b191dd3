"""The library's errors and warnings, worded for the pages."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from gaitfuse.errors import GaitfuseWarning

_ARGUMENT = re.compile(r"(?:\b(add) )?`([a-z_]+)(?:=[^`]*)?`")
_WORDING = {
    "chosen": "choose “Enrol anyway”",
    "false_names": "the stranger rate",
    "consent": "the consent note",
    "camera": "the camera's name",
    "poses": "the masks, in one folder",
}
_collected: ContextVar[list[str] | None] = ContextVar("collected_warnings", default=None)


def arguments(message: str) -> list[str]:
    """The arguments that a message offers as a remedy."""
    return [match[2] for match in _ARGUMENT.finditer(message)]


def for_pages(message: str, *paths: Path) -> str:
    """With each argument in the pages' words, and with the folders `paths` left out of the files' names."""

    def word(argument: re.Match[str]) -> str:
        verb, name = argument.groups()
        return _WORDING.get(name) or f"{verb or ''} the server's {name.replace('_', '-')} option".strip()

    for path in paths:
        message = re.sub(re.escape(str(path)) + r"[/\\]", "", message)
    return _ARGUMENT.sub(word, message)


@contextmanager
def route_warnings() -> Iterator[None]:
    """For the whole process: give each warning to the `collect_warnings` block that caused it, if there is one."""
    with warnings.catch_warnings():
        show = warnings.showwarning

        def route(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
            if category is GaitfuseWarning and (collected := _collected.get()) is not None:
                collected.append(str(message))
            else:
                show(message, category, *place, **more)

        warnings.simplefilter("always", GaitfuseWarning)
        warnings.showwarning = route
        yield


@contextmanager
def collect_warnings(*paths: Path) -> Iterator[list[str]]:
    """A list which, after the block, holds this thread's warnings as `for_pages` words them."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
        collected[:] = dict.fromkeys(for_pages(message, *paths) for message in collected)
