"""Writing a data set so that a crash loses seconds of work, and the same job picks it up again."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gaitfuse.data.store import (
    ARRAYS,
    HEADER,
    INDEX,
    LINE,
    Header,
    Line,
    Record,
    frame_bytes,
    frames_used,
    read_header,
    read_index,
)
from gaitfuse.errors import GaitfuseError, wrap_errors
from gaitfuse.files import lock_directory, write_atomically
from gaitfuse.io.entries import Role, Split
from gaitfuse.walk import Walk

_SECONDS_BETWEEN_COMMITS = 3.0
_DATA_FILES = (INDEX, *(f"{name}.bin" for name in ARRAYS))


class UnreadableSourceError(GaitfuseError):
    """A fault of one source, which need not stop the job."""


class LabelledWalk(NamedTuple):
    walk: Walk
    split: Split = ""
    role: Role = ""
    notes: Sequence[str] = ()


def fingerprint(facts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for fact in facts:
        digest.update(ascii(fact).encode())
    return digest.hexdigest()[:32]


class Writer:
    """Appends one source after another. Arrays reach the disk before the index lines that point into them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        for name in _DATA_FILES:
            (folder / name).open("ab").close()
        # Sources whose arrays have been lost since are read again.
        held = {name: (folder / f"{name}.bin").stat().st_size // frame_bytes(name) for name in ARRAYS}

        def is_whole(line: Line) -> bool:
            return all(frames <= held.get(name, 0) for name, frames in frames_used(line.walks).items())

        lines = list(takewhile(lambda entry: is_whole(entry[0]), read_index(folder)))
        self.done = len(lines)
        """Sources written so far, by this run or an earlier one."""
        self._frames = frames_used(record for line, _ in lines for record in line.walks)
        self._sizes = {INDEX: sum(size for _, size in lines)}
        self._sizes |= {f"{name}.bin": frames * frame_bytes(name) for name, frames in self._frames.items()}
        self._pending: dict[str, list[bytes]] = {name: [] for name in _DATA_FILES}
        self._committed = time.monotonic()

    @property
    def is_empty(self) -> bool:
        return not any(self._frames.values())

    def append(self, walks: Iterable[LabelledWalk]) -> Line:
        """One source's walks. If reading them fails, the reason is recorded beside those that came before."""
        line = Line([])
        try:
            for labelled in walks:
                line.walks.append(self._write(*labelled))
        except UnreadableSourceError as error:
            line = line._replace(dropped=_storable(str(error)))
        self._pending[INDEX].append(LINE.dump_json(line) + b"\n")
        self.done += 1
        return line

    def _write(self, walk: Walk, split: Split, role: Role, notes: Sequence[str]) -> Record:
        if (
            time.monotonic() - self._committed > _SECONDS_BETWEEN_COMMITS
            or len(self._pending["silhouettes.bin"]) >= 256
        ):
            self.commit()
        starts = {}
        for name, (kind, _) in ARRAYS.items():
            if (array := getattr(walk, name)) is not None:
                self._pending[f"{name}.bin"].append(np.asarray(array, kind).tobytes())
                starts[name] = self._frames[name]
                self._frames[name] += len(walk)
        labels = (_storable(text) for text in (walk.person, walk.condition, walk.view, walk.source))
        return Record._make([*labels, split, role, walk.fps, len(walk), starts, [*map(_storable, notes)]])

    def discard(self) -> None:
        """Leave the folder as if the job had never started."""
        for name in (*_DATA_FILES, HEADER):
            (self._folder / name).unlink(missing_ok=True)

    def commit(self) -> None:
        for name in reversed(_DATA_FILES):
            with (self._folder / name).open("ab") as file:
                file.truncate(self._sizes[name])  # drops whatever a killed run left half written
                file.writelines(self._pending[name])
                file.flush()
                os.fsync(file.fileno())
            self._sizes[name] += sum(map(len, self._pending[name]))
            self._pending[name].clear()
        self._committed = time.monotonic()


def _storable(text: str) -> str:
    """File names need not be valid Unicode."""
    return text.encode(errors="backslashreplace").decode()


@contextmanager
def open_writer(folder: Path, header: Header) -> Iterator[Writer]:
    """Start or resume the job that `header` describes. A finished data set of another job is never touched."""
    with (
        lock_directory(folder, lambda path: (path / HEADER).exists(), "a data set"),
        wrap_errors(folder, "cannot be written", OSError),
    ):
        earlier = read_header(folder) if (folder / HEADER).exists() else None
        if earlier is None or earlier.fingerprint != header.fingerprint:
            if earlier is not None and earlier.sources is not None:
                raise GaitfuseError(
                    f"{folder}: holds a data set from other files or options; delete it or choose another folder"
                )
            for name in _DATA_FILES:
                (folder / name).unlink(missing_ok=True)
            write_atomically(folder / HEADER, header.model_dump_json(indent=1))
        writer = Writer(folder)
        yield writer
        writer.commit()
        write_atomically(folder / HEADER, header.model_copy(update={"sources": writer.done}).model_dump_json(indent=1))
