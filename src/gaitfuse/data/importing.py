"""Reading listed walks into a data set, on all cores."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from gaitfuse.data.store import Dataset, Header
from gaitfuse.data.writer import Labelled, fingerprint, writing
from gaitfuse.errors import GaitfuseError
from gaitfuse.io.entries import Entry, Listing, Reading, ReadOptions, read_entry
from gaitfuse.progress import tracked
from gaitfuse.threads import map_ahead, usable_cores

_TRIAL = 50  # if this many sources fail from the start, the cause is the options and not the files


def import_listing(listing: Listing, destination: Path) -> Dataset:
    """A source that cannot be read is recorded with its reason, and the rest go on."""
    entries, options = listing.entries, listing.options
    header = Header(
        fingerprint=fingerprint([options, *(fact for entry in entries for fact in _facts(entry))]),
        layout=listing.layout,
        alignment=options.alignment,
        protocol=listing.protocol,
        notes=listing.notes,
    )
    with writing(destination, header) as writer:
        remaining, failures = entries[writer.done :], list[str]()
        results = map_ahead(partial(_attempt, options=options), remaining, usable_cores())
        held: list[tuple[list[Labelled], str | None]] = []  # until a source succeeds, so that a retry starts afresh
        for entry, (readings, failure) in tracked(
            zip(remaining, results, strict=True), "importing", len(entries), writer.done
        ):
            held.append(
                (
                    [Labelled(walk, entry.split, entry.role, notes) for walk, notes, _ in readings],
                    None if readings else failure,
                )
            )
            if failure and not writer.done:
                failures.append(failure)
                if len(failures) == min(_TRIAL, len(entries)):
                    raise GaitfuseError(
                        failures[0]
                        + (f" (and none of {len(failures) - 1} more could be read)" if len(failures) > 1 else "")
                    )
                continue
            while held:
                writer.append(*held.pop(0))
    return Dataset(destination)


def _attempt(entry: Entry, options: ReadOptions) -> tuple[list[Reading], str | None]:
    try:
        reading = read_entry(entry, options)
    except GaitfuseError as error:
        return [], str(error)
    if reading.failure:
        kept = "keypoints" if reading.walk.silhouettes is None else "silhouettes"
        reading.notes.append(f"has {kept} only: {reading.failure}")
    return [reading], reading.failure


def _facts(entry: Entry) -> Iterator[object]:
    yield entry.person, entry.condition, entry.view, entry.split, entry.role
    for path in (entry.path, entry.silhouettes, entry.poses):
        if path is not None and path.exists():
            status = path.stat()
            yield str(path.absolute()), status.st_mtime_ns, status.st_size
