"""Reporting a long job's progress to a callback, which may also cancel it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from types import TracebackType
from typing import Self, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    """How far one task has come. Tasks can nest, as each video does within an import."""

    task: str
    done: int
    total: int
    """0 where it is not known."""
    status: str = ""
    """A short detail, such as the current loss."""
    finished: bool = False
    """True in the last report of a task, even if the task failed."""


_callback: ContextVar[Callable[[Progress], object] | None] = ContextVar("progress_callback", default=None)


@contextmanager
def on_progress(callback: Callable[[Progress], object] | None) -> Iterator[None]:
    """Report the progress of the jobs that this thread runs inside the `with` block.

    Args:
        callback: Takes each `Progress`. To stop the job, it raises `JobCancelled`: imports and training can then be
            resumed, and other jobs leave nothing half written. `None` silences an outer callback.
    """
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


def report_progress(progress: Progress) -> None:
    """Pass on a report that was made on another thread."""
    if (callback := _callback.get()) is not None:
        callback(progress)


class ProgressTask:
    """One task's reports: one at its start, one for each `advance`, and one at its end."""

    def __init__(self, task: str, total: int, done: int = 0, *, silent: bool = False) -> None:
        self._progress = Progress(task, done, total)
        self._callback = None if silent else _callback.get()

    def __enter__(self) -> Self:
        self.advance(0)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._callback is not None:
            self._callback(replace(self._progress, finished=True))

    def advance(self, count: int = 1, status: str = "") -> None:
        if self._callback is not None:
            self._progress = Progress(self._progress.task, self._progress.done + count, self._progress.total, status)
            self._callback(self._progress)


def with_progress(items: Iterable[T], task: str, total: int, done: int = 0) -> Iterator[T]:
    with ProgressTask(task, total, done) as progress:
        for item in items:
            yield item
            progress.advance()
