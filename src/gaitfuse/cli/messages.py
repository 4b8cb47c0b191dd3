"""The library's errors, warnings and log, worded for the command line."""

import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from gaitfuse.cli.progress_bars import ProgressBars
from gaitfuse.errors import printable
from gaitfuse.progress import on_progress

FLAGS: dict[str, str] = {}
"""Each option's flag by its name in Python. It is filled in once the commands are declared."""
_ARGUMENT = re.compile(r"`([a-z_]+)(?:=(?:True|'?([^`']*)'?))?`")


def as_flags(message: str) -> str:
    """With `image_size` as --image-size, `overwrite=True` as --overwrite and `joints='coco'` as --joints coco."""

    def flag(argument: re.Match[str]) -> str:
        name, value = argument.groups()
        return f"{FLAGS[name]} {value or ''}".strip() if name in FLAGS else argument[0]

    return _ARGUMENT.sub(flag, message)


def print_message(message: str) -> None:
    print(printable(as_flags(message)), file=sys.stderr)


class _LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print_message(f"warning: {message}")


@contextmanager
def messages_on_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("gaitfuse"), _LogHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(), closing(ProgressBars()) as bars, on_progress(bars):
            warnings.showwarning = _show_warning
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
