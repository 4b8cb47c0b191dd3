"""Walks from whatever the user has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from gaitfuse.data.importing import ONE_MODALITY, read_sources
from gaitfuse.data.store import HEADER, Dataset
from gaitfuse.data.writer import LabelledWalk, UnreadableSourceError
from gaitfuse.errors import GaitfuseError, combine_failures, warn
from gaitfuse.files import PathLike, as_path, subfolders
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.io.contents import Contents, inspect
from gaitfuse.io.entries import Entry, Listing, ReadOptions, read_entry
from gaitfuse.io.layouts import list_walks
from gaitfuse.io.manifest import is_manifest
from gaitfuse.video.front_end import FrontEnd, is_video
from gaitfuse.walk import Walk


@dataclass
class Reader:
    options: ReadOptions = field(default_factory=ReadOptions)
    front_end: FrontEnd = field(default_factory=FrontEnd)
    failures: list[str] = field(default_factory=list)
    """Of the inputs that `each` passed over."""

    def read(self, path: Path, poses: Path | None = None) -> Iterator[tuple[Walk, np.ndarray | None]]:
        """Each walk as it is found, with its boxes if it is from a video."""
        return ((labelled.walk, boxes) for labelled, boxes in self._read(path, poses))

    def labelled_walks(self, path: Path, poses: Path | None = None) -> list[LabelledWalk]:
        """Each walk with its split and role. A video's walks are in the order in which they start."""
        found = [labelled for labelled, _ in self._read(path, poses)]
        return sorted(found, key=lambda labelled: labelled.walk.span) if is_video(path) else found

    def walks(self, path: Path, poses: Path | None = None) -> list[Walk]:
        return [labelled.walk for labelled in self.labelled_walks(path, poses)]

    def _read(self, path: Path, poses: Path | None) -> Iterator[tuple[LabelledWalk, np.ndarray | None]]:
        for labelled, boxes in self._read_input(path, poses):
            if self.options.camera:
                yield labelled._replace(walk=replace(labelled.walk, view=self.options.camera)), boxes
            else:
                yield labelled, boxes

    def _read_input(self, path: Path, poses: Path | None) -> Iterator[tuple[LabelledWalk, np.ndarray | None]]:
        if not path.exists():
            raise GaitfuseError(f"{path}: does not exist")
        if poses is not None and (is_video(path) or (path / HEADER).exists()):
            raise GaitfuseError(f"{path}: brings its own poses")
        if is_video(path):
            yield from ((LabelledWalk(walk), boxes) for walk, boxes in self.front_end.sightings(path))
        elif (path / HEADER).exists():
            dataset = Dataset(path)
            yield from ((LabelledWalk(dataset.walk(each), each.split, each.role), None) for each in dataset.records)
        elif (
            is_manifest(path)
            or (path / "manifest.csv").exists()
            or (path.is_dir() and subfolders(path) and inspect(path) == Contents())
        ):
            yield from ((walk, None) for walk in self._read_listing(list_walks(path, poses=poses)))
        else:
            walk, notes, failure = read_entry(Entry(path=path, poses=poses), self.options)
            if failure:
                raise GaitfuseError(failure)
            for note in notes:
                warn(f"{path}: {note}")
            yield LabelledWalk(walk), None

    def _read_listing(self, listing: Listing) -> Iterator[LabelledWalk]:
        options = replace(listing.options, joints=self.options.joints, image_size=self.options.image_size)
        failures = []
        for source in read_sources(listing.entries, options, self.front_end):
            try:
                for labelled in source:
                    notes = labelled.notes
                    failures += [note.removeprefix(ONE_MODALITY) for note in notes if note.startswith(ONE_MODALITY)]
                    yield labelled
            except UnreadableSourceError as error:
                failures.append(str(error))
        if failures:
            raise combine_failures(failures)
        for note in listing.notes:
            warn(note)

    def each(self, paths: Sequence[Path], recognizer: Recognizer) -> Iterator[tuple[Walk, np.ndarray | None]]:
        """The inputs' walks that a model can embed. What fails is noted in `failures`, and the rest are read."""
        if any(is_video(path) and path.exists() for path in paths):
            self.front_end.prepare()
        for path in paths:
            try:
                for walk, boxes in self.read(path):
                    if lacking := recognizer.missing_modalities(walk.modalities):
                        self.failures.append(f"{walk.name}: has no {' or '.join(lacking)}, which the model needs")
                    else:
                        yield walk, boxes
            except GaitfuseError as error:
                self.failures.append(str(error))


def read_walks(
    path: PathLike,
    poses: PathLike | None = None,
    *,
    joints: str | None = None,
    image_size: tuple[int, int] | None = None,
    front_end: FrontEnd | None = None,
) -> list[Walk]:
    """From a video, a folder of mask images, a pose file, a manifest or a data set.

    `poses` go with a folder of masks. `joints` and `image_size` (width, height) settle what a pose file leaves open.
    """
    reader = Reader(ReadOptions(joints=joints, image_size=image_size), front_end or FrontEnd())
    return reader.walks(as_path(path), None if poses is None else as_path(poses))
