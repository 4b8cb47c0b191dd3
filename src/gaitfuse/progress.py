"""Progress on standard error: a bar in a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from types import TracebackType
from typing import Self, TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")

_SECONDS_BEFORE_BAR = 0.5
_SECONDS_BETWEEN_LINES = 20.0
_console = Console(stderr=True)


class Meter:
    """Shows nothing for a job that ends quickly."""

    def __init__(self, label: str, total: int, done: int = 0, *, silent: bool = False) -> None:
        self._label, self._total, self._silent = label, total, silent
        self._done = self._done_at_start = done
        self._started = self._last_line = time.monotonic()
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._bar is not None:
            self._bar.stop()

    def advance(self, count: int = 1, status: str = "") -> None:
        self._done += count
        now = time.monotonic()
        if self._silent or now - self._started < _SECONDS_BEFORE_BAR:
            return
        if _console.is_terminal:
            self._bar = self._bar or self._start_bar()
            self._bar.update(self._bar.task_ids[0], completed=self._done, status=status)
        elif now - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = now
            pace = (now - self._started) / max(self._done - self._done_at_start, 1)
            left = timedelta(seconds=round(pace * max(self._total - self._done, 0)))
            print(f"{self._label} {self._done}/{self._total}, {left} left {status}".strip(), file=sys.stderr)

    def _start_bar(self) -> Progress:
        label, status = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[status]}")
        columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), status
        bar = Progress(*columns, console=_console, transient=True)
        bar.add_task(self._label, total=self._total, completed=self._done, status="")
        bar.start()
        return bar


def tracked(items: Iterable[T], label: str, total: int, done: int = 0) -> Iterator[T]:
    with Meter(label, total, done) as meter:
        for item in items:
            yield item
            meter.advance()
