"""A data set on disk: a header, an index with a line for each source, and flat arrays that are memory-mapped."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
from pydantic import NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from gaitfuse.errors import GaitfuseError, wrap_errors
from gaitfuse.files import PathLike, as_path
from gaitfuse.io.entries import Role, Split
from gaitfuse.settings import Settings
from gaitfuse.walk import HEIGHT, JOINTS, WIDTH, Alignment, Walk

HEADER, INDEX = "dataset.json", "index.jsonl"
ARRAYS: dict[str, tuple[str, tuple[int, ...]]] = {
    "silhouettes": ("u1", (HEIGHT, WIDTH)),
    "keypoints": ("<f4", (JOINTS, 3)),
    "frames": ("<i8", ()),
}
"""Each field of `Walk` that has a file, `NAME.bin`, with the type and shape of one frame."""


class Header(Settings):
    format_version: int = 1
    fingerprint: str
    """Of the job that made it, by which the same job resumes and another is refused."""
    layout: str
    alignment: Alignment
    protocol: str | None = None
    notes: tuple[str, ...] = ()
    sources: int | None = None
    """The index's lines, once the data set is complete."""


class Record(NamedTuple):
    """One walk."""

    person: str
    condition: str
    view: str
    source: str
    split: Split
    role: Role
    fps: float | None
    length: PositiveInt
    starts: dict[str, NonNegativeInt]
    """Its first frame in each array that it has."""
    notes: list[str]


class Line(NamedTuple):
    """What came of one source."""

    walks: list[Record]
    dropped: str | None = None


LINE = TypeAdapter(Line)


def frame_bytes(name: str) -> int:
    kind, shape = ARRAYS[name]
    return np.dtype(kind).itemsize * math.prod(shape)


def read_header(folder: Path) -> Header:
    if not (folder / HEADER).is_file():
        cause = (
            "is not a gaitfuse data set; make one with `gaitfuse data import`" if folder.exists() else "does not exist"
        )
        raise GaitfuseError(f"{folder}: {cause}")
    with wrap_errors(folder / HEADER, "cannot be read", OSError):
        return Header.parse_stored((folder / HEADER).read_bytes(), folder)


def read_index(folder: Path) -> Iterator[tuple[Line, int]]:
    """Each whole line, with its size in bytes."""
    with wrap_errors(folder / INDEX, "is damaged", OSError, ValidationError), (folder / INDEX).open("rb") as index:
        yield from ((LINE.validate_json(text), len(text)) for text in index if text.endswith(b"\n"))


def frames_used(records: Iterable[Record]) -> dict[str, int]:
    used = dict.fromkeys(ARRAYS, 0)
    for record in records:
        for name, start in record.starts.items():
            used[name] = max(used.get(name, 0), start + record.length)
    return used


class Dataset(Sequence[Walk]):
    """The walks of a data set, each read from disk only when its arrays are used."""

    def __init__(self, path: PathLike) -> None:
        self.path = as_path(path)
        self.header = read_header(self.path)
        if self.header.sources is None:
            raise GaitfuseError(f"{path}: was never finished; run the command that made it again")
        lines = [line for line, _ in read_index(self.path)]
        self.records = [record for line in lines for record in line.walks]
        self.dropped = [line.dropped for line in lines if line.dropped]
        used = frames_used(self.records)
        if len(lines) != self.header.sources or used.keys() != ARRAYS.keys():
            raise GaitfuseError(f"{self.path / INDEX}: is damaged or cut short")
        self._arrays = {name: self._map(name, frames) for name, frames in used.items() if frames}

    def _map(self, name: str, frames: int) -> np.ndarray:
        (kind, shape), path = ARRAYS[name], self.path / f"{name}.bin"
        with wrap_errors(path, "is missing or cut short", OSError, ValueError, OverflowError):
            return np.asarray(np.memmap(path, kind, "r", shape=(frames, *shape)))

    def __len__(self) -> int:
        return len(self.records)

    @overload
    def __getitem__(self, index: int) -> Walk: ...
    @overload
    def __getitem__(self, index: slice) -> list[Walk]: ...
    def __getitem__(self, index: int | slice) -> Walk | list[Walk]:
        if isinstance(index, slice):
            return [self.walk(record) for record in self.records[index]]
        return self.walk(self.records[index])

    def walk(self, record: Record) -> Walk:
        fields: dict[str, Any] = {
            name: getattr(record, name) for name in ("person", "condition", "view", "source", "fps")
        }
        fields |= {name: self._arrays[name][start : start + record.length] for name, start in record.starts.items()}
        return Walk(**fields, alignment=self.header.alignment if "silhouettes" in record.starts else None)

    def part(self, split: Split) -> list[Record]:
        """The walks for training or for testing. One without a split serves both."""
        return [record for record in self.records if record.split in (split, "")]
