"""Writing a data set so that a crash loses seconds of work, and the same job picks it up again."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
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
    is_dataset,
    read_header,
    read_index,
)
from gaitfuse.errors import GaitfuseError, JobCancelled, OutputExistsError, wrap_errors
from gaitfuse.files import PRIVATE_DIRECTORY, lock_directory, private_opener, sync_directory, write_atomically
from gaitfuse.io.entries import Role, Split
from gaitfuse.io.notes import Note
from gaitfuse.walk import Walk

_SECONDS_BETWEEN_COMMITS = 3.0
_MAX_PENDING_WALKS = 256
_DATA_FILES = (INDEX, *(f"{name}.bin" for name in ARRAYS))
_DRAFT, _REPLACEMENT = ".gaitfuse-rewriting", ".gaitfuse-rewritten"


class UnreadableSourceError(GaitfuseError):
    """A fault of one source, which need not stop the job. Unless it is `final`, the next run tries again."""

    def __init__(self, message: str, *, final: bool = False) -> None:
        super().__init__(message)
        self.final = final


class LabelledWalk(NamedTuple):
    walk: Walk
    split: Split = ""
    role: Role = ""
    notes: Sequence[Note] = ()


def fingerprint(facts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for fact in facts:
        digest.update(ascii(fact).encode())
    return digest.hexdigest()[:32]


class Writer:
    """Appends one source after another. Arrays reach the disk before the index lines that point into them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.reload()

    def reload(self) -> None:
        """Continue after the last source that is whole on disk."""
        for name in _DATA_FILES:
            open(self.folder / name, "ab", opener=private_opener).close()
        stored = {name: (self.folder / f"{name}.bin").stat().st_size // frame_bytes(name) for name in ARRAYS}
        self.lines: list[Line] = []
        """One for each source written so far, by this run or an earlier one."""
        self._sizes = {INDEX: 0}
        for line, size in read_index(self.folder):
            if any(frames > stored.get(name, 0) for name, frames in frames_used(line.walks).items()):
                break
            self.lines.append(line)
            self._sizes[INDEX] += size
        self._frames = frames_used(record for line in self.lines for record in line.walks)
        self._sizes |= {f"{name}.bin": frames * frame_bytes(name) for name, frames in self._frames.items()}
        self._pending: dict[str, list[bytes]] = {name: [] for name in _DATA_FILES}
        self._last_commit = time.monotonic()

    @property
    def done(self) -> int:
        return len(self.lines)

    @property
    def is_empty(self) -> bool:
        return not any(self._frames.values())

    def append(self, walks: Iterable[LabelledWalk], stamp: str = "") -> Line:
        """One source's walks. If reading them fails, the reason is recorded beside those that came before."""
        line = Line([], stamp=stamp)
        try:
            for labelled in walks:
                line.walks.append(self._add_walk(*labelled))
        except UnreadableSourceError as error:
            line = Line(line.walks, _storable(str(error)), stamp, retry=not error.final)
        self._add_line(line)
        return line

    def copy(self, line: Line, folder: Path) -> None:
        """Append a source as the data set in `folder` holds it."""
        records = []
        for record in line.walks:
            arrays = {}
            for name, start in record.starts.items():
                with (folder / f"{name}.bin").open("rb") as file:
                    file.seek(start * frame_bytes(name))
                    arrays[name] = file.read(record.length * frame_bytes(name))
            records.append(record._replace(starts=self._add_arrays(arrays, record.length)))
        self._add_line(line._replace(walks=records))

    def _add_walk(self, walk: Walk, split: Split, role: Role, notes: Sequence[Note]) -> Record:
        present = {name: array for name in ARRAYS if (array := getattr(walk, name)) is not None}
        arrays = {name: np.asarray(array, ARRAYS[name][0]).tobytes() for name, array in present.items()}
        return Record(
            _storable(walk.person),
            _storable(walk.condition),
            _storable(walk.view),
            _storable(walk.source),
            split,
            role,
            None if walk.fps is None else float(walk.fps),
            len(walk),
            self._add_arrays(arrays, len(walk)),
            [Note(note.kind, _storable(note.text)) for note in notes],
            None if walk.track is None else int(walk.track),
            None if walk.seconds is None else (float(walk.seconds[0]), float(walk.seconds[1])),
        )

    def _add_arrays(self, arrays: dict[str, bytes], length: int) -> dict[str, int]:
        """Returns the first frame's place in each file."""
        is_due = time.monotonic() - self._last_commit > _SECONDS_BETWEEN_COMMITS
        if is_due or len(self._pending["silhouettes.bin"]) >= _MAX_PENDING_WALKS:
            self.commit()
        starts = {name: self._frames[name] for name in arrays}
        for name, content in arrays.items():
            self._pending[f"{name}.bin"].append(content)
            self._frames[name] += length
        return starts

    def _add_line(self, line: Line) -> None:
        self._pending[INDEX].append(LINE.dump_json(line) + b"\n")
        self.lines.append(line)

    def discard(self) -> None:
        """Leave the folder as if the job had never started."""
        for name in (*_DATA_FILES, HEADER):
            (self.folder / name).unlink(missing_ok=True)

    def commit(self) -> None:
        for name in reversed(_DATA_FILES):
            with (self.folder / name).open("ab") as file:
                file.truncate(self._sizes[name])  # drops whatever a killed run left half written
                file.writelines(self._pending[name])
                file.flush()
                os.fsync(file.fileno())
            self._sizes[name] += sum(map(len, self._pending[name]))
            self._pending[name].clear()
        self._last_commit = time.monotonic()


def _storable(text: str) -> str:
    """File names need not be valid Unicode."""
    return str(text).encode(errors="backslashreplace").decode()


@contextmanager
def lock_dataset(folder: Path) -> Iterator[None]:
    """Be the only writer of a folder that is new, empty or a data set, and finish a rewrite that a crash cut short."""
    with lock_directory(folder, is_dataset, "a data set"), wrap_errors(folder, "cannot be written", OSError):
        shutil.rmtree(folder / _DRAFT, ignore_errors=True)
        _move_replacement_in(folder)
        yield


@contextmanager
def open_writer(folder: Path, header: Header, v1_fingerprint: str | None = None) -> Iterator[Writer]:
    """Start or resume a job. Another job's walks are never touched, whether it finished or not.

    Args:
        folder: The data set's folder.
        header: Its `fingerprint` identifies the job.
        v1_fingerprint: What identified the same job in format version 1.
    """
    header = header.model_copy(update={"job": header.fingerprint})
    with lock_dataset(folder):
        earlier = read_header(folder) if is_dataset(folder) else None
        if earlier is not None and (earlier.job or earlier.fingerprint) not in (header.job, v1_fingerprint):
            _refuse_unless_empty(folder, earlier)
            earlier = None
        if earlier is None:
            for name in _DATA_FILES:
                (folder / name).unlink(missing_ok=True)
            _write_header(folder, header)
        writer = Writer(folder)
        if earlier is not None and earlier.sources != writer.done:
            _write_header(folder, header)
        try:
            yield writer
        except JobCancelled:
            writer.commit()
            raise
        writer.commit()
        if read_header(folder).sources is None:
            finish(folder, header, writer.done)


def _refuse_unless_empty(folder: Path, earlier: Header) -> None:
    advice = "delete it or choose another folder"
    if earlier.sources is not None:
        raise OutputExistsError(f"{folder}: holds a data set from other files, options or models; {advice}")
    if (folder / INDEX).exists() and any(line.walks for line, _ in read_index(folder)):
        raise OutputExistsError(
            f"{folder}: holds an unfinished data set from other files, options or models; finish that job, {advice}"
        )


def finish(folder: Path, header: Header, sources: int) -> None:
    """Mark the data set as complete."""
    identity = fingerprint([header.job, hashlib.sha256((folder / INDEX).read_bytes()).hexdigest()])
    _write_header(folder, header.model_copy(update={"sources": sources, "fingerprint": identity}))


def _write_header(folder: Path, header: Header) -> None:
    write_atomically(folder / HEADER, header.model_dump_json(indent=1))


@contextmanager
def rewrite(folder: Path, header: Header) -> Iterator[Writer]:
    """A writer whose files replace the folder's once they are complete. The data set is then to be finished.

    Until then the old data set stays whole, and a process that has it open can go on reading it afterwards.
    """
    draft = folder / _DRAFT
    draft.mkdir(PRIVATE_DIRECTORY)
    try:
        writer = Writer(draft)
        yield writer
        writer.commit()
        _write_header(folder, header)
        draft.rename(folder / _REPLACEMENT)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _move_replacement_in(folder)


def _move_replacement_in(folder: Path) -> None:
    if (folder / _REPLACEMENT).is_dir():
        for file in list((folder / _REPLACEMENT).iterdir()):
            if (folder / file.name).exists():
                shutil.copymode(folder / file.name, file)
            file.replace(folder / file.name)
        (folder / _REPLACEMENT).rmdir()
        sync_directory(folder)
