"""Reading listed walks into a data set, on all cores."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gaitfuse.data.store import Dataset, Header
from gaitfuse.data.writer import Labelled, UnreadableSource, fingerprint, writing
from gaitfuse.errors import GaitfuseError, first_of
from gaitfuse.io.entries import Entry, Listing, ReadOptions, read_entry
from gaitfuse.progress import tracked
from gaitfuse.threads import map_ahead, usable_cores
from gaitfuse.video.front_end import FrontEnd, is_video
from gaitfuse.video.sameness import sign_of_several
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
    with writing(destination, header) as writer:
        failures, sources = list[str](), read_sources(entries[writer.done :], options, front_end)
        for walks in tracked(sources, "importing", len(entries), writer.done):
            line = writer.append(walks)
            reasons = [note for record in line.walks for note in record.notes if note.startswith(ONE_MODALITY)]
            if not line.walks or reasons:
                failures.append(line.dropped or reasons[0].removeprefix(ONE_MODALITY))
            if len(failures) == writer.done == trial or (writer.done == len(entries) and writer.is_empty):
                writer.discard()
                raise first_of(failures)
    return Dataset(destination)


def read_sources(
    entries: list[Entry], options: ReadOptions, front_end: FrontEnd | None
) -> Iterator[Iterable[Labelled]]:
    """Each entry's walks. Going through them raises `UnreadableSource` where one cannot be read."""
    front_end = front_end or FrontEnd()

    def read(entry: Entry) -> Iterable[Labelled]:
        if is_video(entry.source):  # it uses all cores itself, and streams, so it is left to the reader
            return _from_video(entry, options, front_end)
        try:
            walk, notes, failure = read_entry(entry, options)
        except GaitfuseError as error:
            return _failing(error)
        return [Labelled(walk, entry.split, entry.role, [*notes, ONE_MODALITY + failure] if failure else notes)]

    return map_ahead(read, entries, usable_cores() if len(entries) > 1 else 0)


def _failing(error: GaitfuseError) -> Iterator[Labelled]:
    yield from ()
    raise UnreadableSource(error)


def _from_video(entry: Entry, options: ReadOptions, front_end: FrontEnd) -> Iterator[Labelled]:
    if options.alignment != "robust":
        raise GaitfuseError(f"{entry.source}: silhouettes from video have robust alignment, not {options.alignment}")
    front_end.prepare()
    try:
        walks: Iterable[Walk] = (sighting.walk for sighting in front_end.sightings(entry.source))
        if entry.person and (sign := sign_of_several(walks := list(walks))):
            raise GaitfuseError(f"{entry.source}: is listed as {entry.person}, but {sign}; trim it to one person")
        for walk in walks:
            yield Labelled(
                replace(walk, person=entry.person, condition=entry.condition, view=entry.view), entry.split, entry.role
            )
    except GaitfuseError as error:
        raise UnreadableSource(error) from error


def _facts(entry: Entry) -> Iterator[object]:
    yield entry.person, entry.condition, entry.view, entry.split, entry.role
    for path in (entry.path, entry.silhouettes, entry.poses):
        if path is not None and path.exists():
            status = path.stat()
            yield str(path.absolute()), status.st_mtime_ns, status.st_size
