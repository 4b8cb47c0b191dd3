"""From videos to names."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from gaitfuse.cli.common import (
    Device,
    Half,
    Json,
    Model,
    Overwrite,
    command_group,
    exit_on_failures,
    load_recognizer,
    show,
)
from gaitfuse.cli.reader_options import ReaderOptions, VideoOptions, with_reader_options

Inputs = Annotated[
    list[Path], typer.Argument(metavar="INPUT...", help="Videos, mask folders, pose files or data sets.")
]
GalleryPath = Annotated[Path, typer.Option("--gallery", metavar="FILE")]
gallery_commands = command_group("List, erase and calibrate enrolled people.")


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR")] = Path("gaitfuse-demo"),
    train: Annotated[bool, typer.Option("--train", help="Train and score a small model instead.")] = False,
    model: Model = "default",
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Enrol and identify simulated walkers, offline."""
    from gaitfuse.api.demo import identification_tour, training_tour
    from gaitfuse.reports.evaluation_text import evaluation_text
    from gaitfuse.reports.text import table
    from gaitfuse.walk import UNKNOWN

    if train:
        result = training_tour(out, device)
        text = "\n\n".join(evaluation_text(result[name]) for name in ("gei", "model"))
    else:
        result = identification_tour(out, load_recognizer(model, device))
        rows = (
            (walk["source"], walk["person"] or UNKNOWN, walk["nearest"], f"{walk['distance']:.2f}")
            for walk in result["walks"]
        )
        text = table(("simulated walker", "answer", "nearest", "distance"), rows)
        text += f"\nA name needs a distance of {result['threshold']:.2f} or less."
    show(result, f"{text}\n\nOpen {result['report']}", json)


@with_reader_options
def enroll(
    reading: ReaderOptions,
    person: str,
    inputs: Inputs,
    gallery: GalleryPath,
    tracks: Annotated[
        list[int] | None, typer.Option("--track", metavar="N", help="Take only this walk of the video.")
    ] = None,
    model: Model = "default",
    json: Json = False,
) -> None:
    """Add a person's walks to a gallery, with their consent."""
    from gaitfuse.api.people import enroll

    reader = reading.reader()
    result = enroll(person, inputs, gallery, tracks or (), reader, load_recognizer(model, reading.device))
    show(result, "{person}: {walks} walks, {added} of them new".format(**result), json)


@with_reader_options
def identify(
    reading: ReaderOptions,
    inputs: Inputs,
    gallery: GalleryPath,
    annotate: Annotated[
        Path | None, typer.Option(metavar="OUT.mp4", help="Draw the names on a copy of the video.")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Show each walk beside its matches.")] = None,
    model: Model = "default",
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Name the enrolled person behind each walk, or answer unknown."""
    from gaitfuse.api.people import identify
    from gaitfuse.files import refuse_to_overwrite
    from gaitfuse.reports.gallery_text import matches_text
    from gaitfuse.video.front_end import VIDEO_SUFFIXES

    refuse_to_overwrite(annotate, overwrite, VIDEO_SUFFIXES)
    refuse_to_overwrite(report, overwrite, [".html"])
    reader = reading.reader()
    matches = [
        asdict(match)
        for match in identify(inputs, gallery, reader, load_recognizer(model, reading.device), report, annotate)
    ]
    if matches or json:
        show(matches, matches_text(matches), json)
    exit_on_failures(reader.failures)


@with_reader_options
def verify(
    reading: ReaderOptions,
    a: Path,
    b: Path,
    model: Model = "default",
    json: Json = False,
) -> None:
    """Say whether two inputs show the same person."""
    from gaitfuse.api.people import verify

    result = verify(a, b, reading.reader(), load_recognizer(model, reading.device))
    verdict = "this model has no threshold to judge it by"
    if result["threshold"] is not None:
        verdict = f"threshold {result['threshold']:.3f}: " + (
            "probably the same person" if result["same"] else "no match"
        )
    show(result, f"distance {result['distance']:.3f}, {verdict}", json)


@with_reader_options
def extract(
    reading: VideoOptions,
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...")],
    out: Annotated[Path, typer.Option(metavar="DIR")],
    json: Json = False,
) -> None:
    """Turn videos into a data set of unnamed walks, with a preview."""
    from gaitfuse.api.extract import extract
    from gaitfuse.reports.dataset_text import dataset_text

    summary = extract(videos, out, reading.front_end())
    show(summary, dataset_text(summary | {"dropped": []}, whole=False) + f"\nSee {summary['preview']}", json)
    exit_on_failures(summary["dropped"])


@with_reader_options
def embed(
    reading: ReaderOptions,
    inputs: Inputs,
    out: Annotated[Path, typer.Option(metavar="FILE.npz")],
    model: Model = "default",
    half: Half = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write each walk's embedding, with its labels."""
    from gaitfuse.api.extract import write_embeddings
    from gaitfuse.files import refuse_to_overwrite

    refuse_to_overwrite(out, overwrite, [".npz"])
    reader = reading.reader()
    if count := write_embeddings(inputs, out, reader, load_recognizer(model, reading.device, half)):
        show({"walks": count, "out": str(out)}, f"{out}: {count} walks", json)
    exit_on_failures(reader.failures)


@gallery_commands.command("list")
def list_(gallery: GalleryPath, json: Json = False) -> None:
    """Show who is enrolled."""
    from gaitfuse.gallery.file import GalleryFile
    from gaitfuse.reports.text import table

    counts = GalleryFile(gallery, create=False).counts()
    show(
        [{"person": name, "walks": count} for name, count in counts.items()],
        table(("person", "walks"), counts.items()),
        json,
    )


@gallery_commands.command()
def forget(person: str, gallery: GalleryPath, json: Json = False) -> None:
    """Erase a person, leaving no trace in the file."""
    from gaitfuse.gallery.file import GalleryFile
    from gaitfuse.gallery.gallery import clean_name

    walks = GalleryFile(gallery, create=False).forget(clean_name(person))
    show({"person": person, "walks": walks}, f"{person}: {walks} walks erased", json)


@gallery_commands.command()
def calibrate(gallery: GalleryPath, model: Model = "default", device: Device = "auto", json: Json = False) -> None:
    """Fit the threshold for UNKNOWN to the enrolled people, and report its error rates."""
    from gaitfuse.gallery.file import GalleryFile
    from gaitfuse.gallery.gallery import Gallery
    from gaitfuse.reports.gallery_text import calibration_text

    with Gallery(GalleryFile(gallery, create=False), load_recognizer(model, device)) as people:
        result = asdict(people.calibrate())
    show(result, calibration_text(result), json)
