"""Reading listed walks into a data set, on all cores."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gaitfuse.data.store import Dataset, Header
from gaitfuse.data.writer import LabelledWalk, UnreadableSourceError, fingerprint, open_writer
from gaitfuse.errors import GaitfuseError, combine_failures
from gaitfuse.io.entries import Entry, Listing, ReadOptions, read_entry
from gaitfuse.progress import with_progress
from gaitfuse.threads import prefetch_map, usable_cores
from gaitfuse.video.appearance import several_people_reason
from gaitfuse.video.front_end import FrontEnd, is_video
from gaitfuse.walk import Walk

_TRIAL = 50  # if this many sources fail from the start, the cause is the options and not the files
ONE_MODALITY = "kept with one modality: "


def import_listing(listing: Listing, destination: Path, front_end: FrontEnd | None = None) -> Dataset:
    """A source that cannot be read is recorded with its reason, and the rest go on."""
    entries, options = listing.entries, listing.options
    job = fingerprint([options, *(fact for entry in entries for fact in _facts(entry))])
    header = Header(
        fingerprint=job,
        layout=listing.layout,
        alignment=options.alignment,
        protocol=listing.protocol,
        notes=listing.notes,
    )
    trial = len(entries) if any(is_video(entry.source) for entry in entries) else min(_TRIAL, len(entries))
    with open_writer(destination, header) as writer:
        failures, sources = list[str](), read_sources(entries[writer.done :], options, front_end)
        for walks in with_progress(sources, "importing", len(entries), writer.done):
            line = writer.append(walks)
            reasons = [note for record in line.walks for note in record.notes if note.startswith(ONE_MODALITY)]
            if not line.walks or reasons:
                failures.append(line.dropped or reasons[0].removeprefix(ONE_MODALITY))
            if len(failures) == writer.done == trial or (writer.done == len(entries) and writer.is_empty):
                writer.discard()
                raise combine_failures(failures)
    return Dataset(destination)


def read_sources(
    entries: list[Entry], options: ReadOptions, front_end: FrontEnd | None
) -> Iterator[Iterable[LabelledWalk]]:
    """Each entry's walks. Going through them raises `UnreadableSourceError` where one cannot be read."""
    front_end = front_end or FrontEnd()

    def read(entry: Entry) -> Iterable[LabelledWalk]:
        if is_video(entry.source):  # it uses all cores itself, and streams, so it is left to the reader
            return _from_video(entry, options, front_end)
        try:
            walk, notes, failure = read_entry(entry, options)
        except GaitfuseError as error:
            return _failing(error)
        return [LabelledWalk(walk, entry.split, entry.role, [*notes, ONE_MODALITY + failure] if failure else notes)]

    return prefetch_map(read, entries, usable_cores() if len(entries) > 1 else 0)


def _failing(error: GaitfuseError) -> Iterator[LabelledWalk]:
    yield from ()
    raise UnreadableSourceError(error)


def _from_video(entry: Entry, options: ReadOptions, front_end: FrontEnd) -> Iterator[LabelledWalk]:
    if options.alignment != "robust":
        raise GaitfuseError(f"{entry.source}: silhouettes from video have robust alignment, not {options.alignment}")
    front_end.prepare()
    try:
        walks: Iterable[Walk] = (sighting.walk for sighting in front_end.sightings(entry.source))
        if entry.person and (sign := several_people_reason(walks := list(walks))):
            raise GaitfuseError(f"{entry.source}: is listed as {entry.person}, but {sign}; trim it to one person")
        for walk in walks:
            yield LabelledWalk(
                replace(walk, person=entry.person, condition=entry.condition, view=entry.view), entry.split, entry.role
            )
    except GaitfuseError as error:
        raise UnreadableSourceError(error) from error


def _facts(entry: Entry) -> Iterator[object]:
    yield entry.person, entry.condition, entry.view, entry.split, entry.role
    for path in (entry.path, entry.silhouettes, entry.poses):
        if path is not None and path.exists():
            status = path.stat()
            yield str(path.absolute()), status.st_mtime_ns, status.st_size
