"""Adapting a gallery to a site's cameras, and testing it there, from files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gaitfuse.api.read import Reader
from gaitfuse.data.sources import read_source
from gaitfuse.data.store import is_dataset
from gaitfuse.data.writer import UnreadableSourceError
from gaitfuse.errors import GaitfuseError, SeveralPeopleError, combine_failures, warn
from gaitfuse.gallery.error_rates import ErrorRates
from gaitfuse.gallery.gallery import Gallery
from gaitfuse.gallery.results import AdaptationSummary
from gaitfuse.io.layouts import list_walks
from gaitfuse.io.manifest import is_manifest
from gaitfuse.progress import with_progress
from gaitfuse.walk import Walk


def adapt(inputs: Sequence[Path], gallery: Gallery, reader: Reader, *, reset: bool = False) -> AdaptationSummary:
    """A walk that names no camera gets its folder's: each input's, or each subfolder's if there is one input.

    An input that cannot be read is noted in `reader.failures`.
    """
    if missing := [path for path in inputs if not path.exists()]:
        raise GaitfuseError(f"{missing[0]}: does not exist")

    def walks() -> Iterator[Walk]:
        for path in inputs:
            for walk in _embeddable(reader.unlabelled_walks(path), gallery, reader):
                yield walk if walk.view else replace(walk, view=_folder_camera(walk, path, len(inputs) == 1))

    try:
        return gallery.adapt(walks(), reset=reset)
    except GaitfuseError as error:
        if not reader.failures:
            raise
        raise GaitfuseError(f"{error}; not read: {combine_failures(reader.failures)}") from None


def _folder_camera(walk: Walk, path: Path, is_only_input: bool) -> str:
    source, path = Path(walk.source).absolute(), path.absolute()
    if source == path or not source.is_relative_to(path):
        return source.parent.name
    steps = source.relative_to(path).parts
    return steps[0] if is_only_input and len(steps) > 1 else path.resolve().name


def _embeddable(walks: Iterator[Walk], gallery: Gallery, reader: Reader) -> Iterator[Walk]:
    for walk in walks:
        if missing := gallery.recognizer.missing_modalities(walk.modalities):
            reader.failures.append(f"{walk.name}: has no {' or '.join(missing)}, which the model needs")
        else:
            yield walk


def measure_errors(
    inputs: Sequence[Path],
    gallery: Gallery,
    reader: Reader,
    *,
    false_names: float | None = None,
    report: Path | None = None,
) -> ErrorRates:
    """Test a gallery on manifests, trees and data sets. What cannot be read is noted in `reader.failures`."""
    no_walk: list[tuple[str, str]] = []
    walks = (walk for path in dict.fromkeys(inputs) for walk in _labelled_walks(path, reader, no_walk))
    rates = gallery.test(_embeddable(walks, gallery, reader), no_walk=no_walk, false_names=false_names)
    if report:
        from gaitfuse.reports.error_rates import write_error_rates

        write_error_rates(rates, report)
    return rates


def _labelled_walks(path: Path, reader: Reader, no_walk: list[tuple[str, str]]) -> Iterator[Walk]:
    """Recording by recording, so that one in which nobody was found is counted, and stops nothing."""
    if is_dataset(path) or not (path.is_dir() or is_manifest(path)):
        yield from reader.read(path)
        return
    listing, camera = list_walks(path), reader.options.camera
    options = replace(listing.options, joints=reader.options.joints, image_size=reader.options.image_size)
    for note in listing.notes:
        warn(note)
    for entry in with_progress(listing.entries, "testing", len(listing.entries)):
        try:
            for labelled in read_source(entry, options, reader.front_end):
                yield replace(labelled.walk, view=camera or labelled.walk.view)
        except UnreadableSourceError as error:
            if error.final and not isinstance(error.__cause__, SeveralPeopleError):
                no_walk.append((entry.person, camera or entry.view))
            else:
                reader.failures.append(str(error))
