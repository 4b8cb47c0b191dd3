"""Progress on standard error: bars in a terminal, an occasional line in a log."""

import sys
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from gaitfuse.errors import printable
from gaitfuse.progress import Progress

if TYPE_CHECKING:
    import rich.progress

_SECONDS_BEFORE_BAR = 0.5
_SECONDS_BETWEEN_LINES = 20.0


@dataclass
class _Task:
    started: float
    done_at_start: int
    last_line: float
    bar: "rich.progress.TaskID | None" = None


class ProgressBars:
    """A progress callback. It shows nothing for a task that ends quickly."""

    def __init__(self) -> None:
        self._tasks: dict[str, _Task] = {}
        self._bars: rich.progress.Progress | None = None

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        task = self._tasks.setdefault(progress.task, _Task(now, progress.done, now))
        if progress.finished:
            self._remove(self._tasks.pop(progress.task))
        elif sys.stderr.isatty():
            if now - task.started > _SECONDS_BEFORE_BAR:
                self._draw(task, progress)
        elif now - task.last_line > _SECONDS_BETWEEN_LINES:
            task.last_line = now
            pace = (now - task.started) / max(progress.done - task.done_at_start, 1)
            left = timedelta(seconds=round(pace * max(progress.total - progress.done, 0)))
            remaining = f"/{progress.total}, {left} left" if progress.total else ""
            line = f"{progress.task} {progress.done}{remaining} {progress.status}"
            print(printable(line.strip()), file=sys.stderr)

    def close(self) -> None:
        if self._bars is not None:
            self._bars.stop()
            self._bars = None

    def _draw(self, task: _Task, progress: Progress) -> None:
        self._bars = self._bars or _start_bars()
        if task.bar is None:
            label = printable(progress.task)
            task.bar = self._bars.add_task(label, total=progress.total or None, completed=progress.done, status="")
        self._bars.update(task.bar, completed=progress.done, status=progress.status)

    def _remove(self, task: _Task) -> None:
        if self._bars is not None and task.bar is not None:
            self._bars.remove_task(task.bar)
            if not self._bars.tasks:
                self.close()


def _start_bars() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bars.start()
    return bars
