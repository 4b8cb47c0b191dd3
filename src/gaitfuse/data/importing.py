"""Importing listed walks into a data set, on all cores, and bringing an earlier import up to date."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from gaitfuse.data.sources import OnTrack, read_source, source_stamp
from gaitfuse.data.store import Dataset, Header, Line
from gaitfuse.data.writer import LabelledWalk, UnreadableSourceError, Writer, fingerprint, open_writer, rewrite
from gaitfuse.errors import GaitfuseError, NoWalkError, combine_failures
from gaitfuse.io.entries import Entry, Listing, ReadOptions
from gaitfuse.progress import with_progress
from gaitfuse.threads import prefetch_map, usable_cores
from gaitfuse.video.file_types import is_video
from gaitfuse.video.front_end import FrontEnd
from gaitfuse.video.read_ahead import read_together

_TRIAL = 50  # if this many sources fail from the start, the cause is the options and not the files

Source = tuple[Iterable[LabelledWalk], str]
"""A source's walks, and its stamp from before they were read."""


def import_listing(
    listing: Listing, destination: Path, front_end: FrontEnd | None = None, on_track: OnTrack = None
) -> Dataset:
    """A source that cannot be read is recorded with its reason, and the rest go on.

    The same job again resumes, and reads anew each source that has changed or that failed.
    `on_track` is told of each track in the videos that are read, on any thread.
    """
    entries, options, front_end = listing.entries, listing.options, front_end or FrontEnd()
    if options.camera:
        entries = [replace(entry, view=options.camera) for entry in entries]
    has_videos = any(is_video(entry.source) for entry in entries)
    job = fingerprint([options, has_videos and front_end.fingerprint, *map(_describe, entries)])
    header = Header(
        fingerprint=job,
        job=job,
        layout=listing.layout,
        alignment=options.alignment,
        protocol=listing.protocol,
        notes=listing.notes,
    )
    trial = len(entries) if has_videos else min(_TRIAL, len(entries))
    read = partial(_read_sources, options=options, front_end=front_end, on_track=on_track)
    with open_writer(destination, header, _v1_fingerprint(entries, options)) as writer:
        _update(writer, header, entries, read)
        failures, sources = [], read(entries[writer.done :])
        for source in with_progress(sources, "importing", len(entries), writer.done):
            if failure := _failure(writer.append(*source)):
                failures.append(failure)
            if len(failures) == writer.done == trial or (writer.done == len(entries) and writer.is_empty):
                error = _nothing_imported(writer.lines, failures, entries)
                writer.discard()
                raise error
    return Dataset(destination)


def _nothing_imported(lines: list[Line], failures: list[str], entries: list[Entry]) -> GaitfuseError:
    unreadable = [line.dropped for line in lines if line.dropped and line.retry]
    if unreadable or any(entry.person for entry in entries):
        return combine_failures(sorted(failures, key=lambda failure: failure not in unreadable))
    return NoWalkError(*combine_failures(failures).args)


def _read_sources(
    entries: list[Entry], options: ReadOptions, front_end: FrontEnd, on_track: OnTrack
) -> Iterator[Source]:
    def read(entry: Entry) -> Source:
        stamp = source_stamp(entry)
        return read_source(entry, options, front_end, on_track), stamp

    return read_together(prefetch_map(read, entries, usable_cores())) if len(entries) > 1 else map(read, entries)


def _failure(line: Line) -> str | None:
    kept = (note.text for record in line.walks for note in record.notes if note.kind == "partial")
    return next(kept, None) if line.walks else line.dropped


def _update(
    writer: Writer, header: Header, entries: list[Entry], read: Callable[[list[Entry]], Iterator[Source]]
) -> None:
    """Read again the stored sources that have changed or may do better, and rewrite the data set if any differs."""
    if not writer.lines:
        return
    stamps = with_progress(map(source_stamp, entries[: writer.done]), "looking for changes", writer.done)
    stale = [
        index
        for index, (line, stamp) in enumerate(zip(writer.lines, stamps, strict=True))
        if line.stamp != stamp or _may_do_better(line)
    ]
    sources = read([entries[index] for index in stale])
    again = with_progress(zip(stale, sources, strict=True), "reading again", len(stale))
    changed = _skip_unchanged(again, writer.lines)
    if (first := next(changed, None)) is None:
        return
    with rewrite(writer.folder, header) as draft:
        for index, source in chain([first], changed):
            for line in writer.lines[draft.done : index]:
                draft.copy(line, writer.folder)
            _refuse_to_lose_walks(writer.lines[index], draft.append(*source), entries[index], writer.folder)
        for line in writer.lines[draft.done :]:
            draft.copy(line, writer.folder)
    writer.reload()


def _may_do_better(line: Line) -> bool:
    """A doubt may come from a file that could not be opened at the time."""
    return line.retry or any(note.kind in ("partial", "doubt") for record in line.walks for note in record.notes)


def _skip_unchanged(sources: Iterable[tuple[int, Source]], lines: list[Line]) -> Iterator[tuple[int, Source]]:
    """Leave out the retried sources that fail, or raise doubts, just as before."""
    for index, (walks, stamp) in sources:
        line = lines[index]
        if stamp != line.stamp:
            yield index, (walks, stamp)
            continue
        try:
            found = list(walks)
        except UnreadableSourceError:
            continue
        if line.dropped or [list(each.notes) for each in found] != [record.notes for record in line.walks]:
            yield index, (found, stamp)


def _refuse_to_lose_walks(before: Line, after: Line, entry: Entry, folder: Path) -> None:
    """The data set may be the only copy of a source that was deleted, or whose disk is not mounted."""
    arrays_before, arrays_after = ({name for each in line.walks for name in each.starts} for line in (before, after))
    failure = after.dropped or _failure(after)
    if failure and (arrays_before - arrays_after or len(after.walks) < len(before.walks)):
        raise GaitfuseError(
            f"{failure}. {folder} holds what {entry.source.name} gave before, and was left as it is; "
            "to do without that, import into a new folder"
        )


def _describe(entry: Entry) -> tuple[object, ...]:
    paths = (path and str(path.absolute()) for path in (entry.path, entry.silhouettes, entry.poses))
    return entry.person, entry.condition, entry.view, entry.split, entry.role, *paths


def _v1_fingerprint(entries: list[Entry], options: ReadOptions) -> str:
    """How format version 1 identified this job. Its lines have no stamps, so all of its sources are read again."""
    settings = (f"{name}={getattr(options, name)!a}" for name in ("aligner", "joints", "image_size", "numbers_agree"))
    digest = hashlib.sha256(f"ReadOptions({', '.join(settings)})".encode())
    for entry in entries:
        digest.update(ascii((entry.person, entry.condition, entry.view, entry.split, entry.role)).encode())
        for path in (entry.path, entry.silhouettes, entry.poses):
            if path is not None:
                with suppress(OSError):
                    status = path.stat()
                    digest.update(ascii((str(path.absolute()), status.st_mtime_ns, status.st_size)).encode())
    return digest.hexdigest()[:32]
