"""Reading listed sources, whether files or videos, so that one bad source does not stop the rest."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gaitfuse.data.writer import LabelledWalk, UnreadableSourceError, fingerprint
from gaitfuse.errors import GaitfuseError, NoWalkError, SeveralPeopleError
from gaitfuse.io.entries import Entry, ReadOptions, read_entry
from gaitfuse.io.images import is_footage
from gaitfuse.scoring.appearance import several_people_reason
from gaitfuse.video.front_end import FrontEnd
from gaitfuse.video.tracks import Track, require_walks
from gaitfuse.walk import Walk

READER_VERSION = 2  # raise it whenever the same files give other walks, so that importing again reads them anew
_STAMP_DEPTH = 2  # SUSTech1K keeps a walk's frames in subfolders


OnTrack = Callable[[Track], object] | None


def read_source(
    entry: Entry, options: ReadOptions, front_end: FrontEnd, on_track: OnTrack = None
) -> Iterable[LabelledWalk]:
    """An entry's walks. Iterating over them raises `UnreadableSourceError` if it cannot be read.

    Files are read at once. Footage is read as it is iterated over, and `on_track` is told of each of its tracks.
    """
    try:
        if entry.poses is None and is_footage(entry.source):
            return _read_footage(entry, options, front_end, on_track)
        return [LabelledWalk(walk, entry.split, entry.role, notes) for walk, notes in read_entry(entry, options)]
    except (GaitfuseError, MemoryError, OSError) as error:
        return _raise_when_iterated(_as_unreadable(error, entry))


def _raise_when_iterated(error: UnreadableSourceError) -> Iterator[LabelledWalk]:
    yield from ()
    raise error


def _as_unreadable(error: Exception, entry: Entry) -> UnreadableSourceError:
    if isinstance(error, MemoryError):
        return UnreadableSourceError(f"{entry.source}: there is not enough memory to read it")
    if isinstance(error, OSError):
        return UnreadableSourceError(f"{entry.source}: cannot be read ({error.strerror})")
    return UnreadableSourceError(str(error), final=isinstance(error, NoWalkError | SeveralPeopleError))


def _read_footage(entry: Entry, options: ReadOptions, front_end: FrontEnd, on_track: OnTrack) -> Iterator[LabelledWalk]:
    if options.alignment != "robust":
        raise GaitfuseError(f"{entry.source}: silhouettes from video have robust alignment, not {options.alignment}")
    front_end.prepare()

    def find_walks() -> Iterator[Walk]:
        for track in require_walks(front_end.tracks(entry.source), str(entry.source)):
            if on_track is not None:
                on_track(track)
            yield from track.walks

    try:
        walks: Iterable[Walk] = find_walks()
        if entry.person and (reason := several_people_reason(walks := list(walks))):
            raise SeveralPeopleError(
                f"{entry.source}: is listed as {entry.person}, but {reason}; trim it to one person"
            )
        for walk in walks:
            labelled = replace(walk, person=entry.person, condition=entry.condition, view=entry.view)
            yield LabelledWalk(labelled, entry.split, entry.role)
    except (GaitfuseError, MemoryError) as error:
        raise _as_unreadable(error, entry) from error


def source_stamp(entry: Entry) -> str:
    """Changes when the reader or any of the entry's files does."""
    paths = (entry.path, entry.silhouettes, entry.poses)
    return fingerprint([READER_VERSION, *(_file_state(path, _STAMP_DEPTH) for path in paths if path is not None)])


def _file_state(path: Path | os.DirEntry[str], depth: int) -> object:
    """The change time also shows an edit that kept the size and put the modification time back."""
    try:
        if not path.is_dir():
            status = path.stat()
            return status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if depth == 0:
            return None
        with os.scandir(path) as children:
            return sorted((each.name, _file_state(each, depth - 1)) for each in children if each.name[0] != ".")
    except OSError:
        return None
