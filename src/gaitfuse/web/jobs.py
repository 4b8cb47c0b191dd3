"""Long work, in the background."""

import logging
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, get_args

from gaitfuse.errors import GaitfuseError, JobCancelled
from gaitfuse.progress import Progress, on_progress
from gaitfuse.web.messages import collect_warnings, for_pages

logger = logging.getLogger(__name__)
Queue = Literal["videos", "masks", "playback", "gallery"]
"""Each runs one job at a time, and none waits for another."""
JobState = Literal["waiting", "running", "done", "failed", "cancelled"]
_MAX_ENDED_JOBS = 500


class Job:
    """One piece of work, and how far it has come. Any thread may read or cancel it."""

    def __init__(self, title: str, queue: Queue, on_failure: Callable[[], object] = lambda: None) -> None:
        self.id, self.title, self.queue = secrets.token_hex(8), title, queue
        self.state: JobState = "waiting"
        self.progress: float | None = None
        self.error: str | None = None
        self.warnings: list[str] = []
        self.ended = threading.Event()
        self._on_failure, self._cancelled, self._lock = on_failure, False, threading.Lock()

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            if self.state == "waiting":
                self._end("cancelled")

    def run(self, work: Callable[[], object], folder: Path) -> None:
        """`folder` is left out of the names of files in messages."""
        with self._lock:
            if self._cancelled:
                return
            self.state = "running"
        try:
            with collect_warnings(folder) as warnings, on_progress(self._report):
                work()
        except JobCancelled:
            self._end("cancelled")
        except GaitfuseError as error:
            self.error = for_pages(str(error), folder)
            self._end("cancelled" if self._cancelled else "failed")
        except Exception as error:
            logger.exception("%s failed: %r", self.title, error)
            self.error = f"A fault in gaitfuse stopped this ({type(error).__name__}). The server's output has more."
            self._end("failed")
        else:
            self.warnings = warnings
            self._end("done")

    def check_cancelled(self) -> None:
        if self._cancelled:
            raise JobCancelled

    def _report(self, progress: Progress) -> None:
        if not progress.finished:
            self.progress = min(progress.done / progress.total, 1.0) if progress.total else None
            self.check_cancelled()

    def _end(self, state: JobState) -> None:
        if state != "done":
            self._on_failure()
        self.state = state
        self.ended.set()


class Jobs:
    """The queues. It is safe to share between threads."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._queues = {queue: ThreadPoolExecutor(1) for queue in get_args(Queue)}
        self._lock = threading.Lock()

    def start(self, job: Job, work: Callable[[], object], folder: Path) -> Job:
        with self._lock:
            for old in [each for each in self._jobs.values() if each.ended.is_set()][:-_MAX_ENDED_JOBS]:
                del self._jobs[old.id]
            self._jobs[job.id] = job
            self._queues[job.queue].submit(job.run, work, folder)
        return job

    def get(self, key: str) -> Job | None:
        return self._jobs.get(key)

    def all(self) -> list[Job]:
        with self._lock:
            return list(self._jobs.values())

    def discard(self, job: Job) -> None:
        job.cancel()
        with self._lock:
            self._jobs.pop(job.id, None)

    def close(self) -> None:
        for job in self.all():
            job.cancel()
