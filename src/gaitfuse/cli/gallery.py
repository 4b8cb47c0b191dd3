"""Looking after a gallery."""

from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gaitfuse.cli.common import Device, Json, Model, Overwrite, command_group, exit_on_failures, load_recognizer, show
from gaitfuse.cli.reader_options import ReaderOptions, with_reader_options

if TYPE_CHECKING:
    from gaitfuse.api.read import Reader
    from gaitfuse.gallery.file import GalleryFile
    from gaitfuse.gallery.gallery import Gallery


def _parse_rate(text: str) -> float:
    try:
        return float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        raise typer.BadParameter(f"it is a share such as 0.03 or 3%, not {text!r}") from None


Inputs = Annotated[
    list[Path], typer.Argument(metavar="INPUT...", help="Videos, mask folders, pose files or data sets.")
]
LabelledInputs = Annotated[
    list[Path], typer.Argument(metavar="INPUT...", help="Manifests, data sets or trees that say who walks.")
]
GalleryPath = Annotated[Path, typer.Option("--gallery", metavar="FILE")]
Camera = Annotated[str, typer.Option(metavar="NAME", help="The camera that filmed the inputs.")]
Consent = Annotated[str, typer.Option(metavar="NOTE", help="How the person agreed. It is kept with the walks.")]
Force = Annotated[bool, typer.Option("--force", help="Enrol walks even if they seem to show someone else.")]
FalseNames = Annotated[
    float | None,
    typer.Option(metavar="RATE", parser=_parse_rate, help="The share of strangers that may be named, such as 0.03."),
]
commands = command_group("List and erase enrolled people, adapt to cameras, and measure errors.")


def camera_reader(reading: ReaderOptions, camera: str) -> "Reader":
    reader = reading.reader()
    reader.options = replace(reader.options, camera=camera)
    return reader


def open_gallery(path: Path, model: str, device: str, *, may_be_new: bool = False) -> "Gallery":
    from gaitfuse.gallery.gallery import Gallery

    if not may_be_new:
        _file(path).check()  # before the model, which is slow to load
    return Gallery.open(path, load_recognizer(model, device))


def _file(path: Path) -> "GalleryFile":
    from gaitfuse.gallery.file import GalleryFile

    return GalleryFile(path)


@commands.command("list")
def list_(gallery: GalleryPath, json: Json = False) -> None:
    """Show who is enrolled."""
    from gaitfuse.reports.text import table

    counts = _file(gallery).counts()
    result = [{"person": name, "walks": count} for name, count in counts.items()]
    show(result, table(("person", "walks"), counts.items()), json)


@commands.command()
def walks(gallery: GalleryPath, person: Annotated[str | None, typer.Argument()] = None, json: Json = False) -> None:
    """Show each enrolled walk, with its number, camera, date and consent note."""
    from gaitfuse.reports.text import table

    found = _file(gallery).walks(person)
    rows = ([cell or "" for cell in astuple(walk)] for walk in found)
    header = ("number", "person", "kind", "camera", "enrolled", "consent")
    show([asdict(walk) for walk in found], table(header, rows), json)


@commands.command()
def forget(person: str, gallery: GalleryPath, json: Json = False) -> None:
    """Erase a person, leaving no trace in the file."""
    count = _file(gallery).forget(person)
    show({"person": person, "walks": count}, f"{person}: {count} walks erased", json)


@commands.command()
def remove(
    numbers: Annotated[list[int], typer.Argument(metavar="NUMBER...")], gallery: GalleryPath, json: Json = False
) -> None:
    """Erase single walks, by the numbers that `gallery walks` shows."""
    _file(gallery).remove(unique := sorted(set(numbers)))
    show({"removed": unique}, f"{len(unique)} walks erased", json)


@commands.command()
def rename(person: str, name: str, gallery: GalleryPath, json: Json = False) -> None:
    """Give a person another name."""
    count = _file(gallery).rename(person, name)
    show({"person": name, "walks": count}, f"{name}: {count} walks renamed", json)


@commands.command("set")
def set_(gallery: GalleryPath, false_names: FalseNames = None, json: Json = False) -> None:
    """Keep a rate of false names in the gallery, or show the one that it has."""
    if false_names is not None:
        _file(gallery).set_false_names(false_names)
    rate = _file(gallery).false_names()
    show({"false_names": rate}, f"up to {100 * rate:g}% of strangers' walks may be named", json)


@commands.command("enroll-all")
@with_reader_options
def enroll_all(
    reading: ReaderOptions,
    inputs: LabelledInputs,
    gallery: GalleryPath,
    camera: Camera = "",
    consent: Consent = "",
    chosen: Force = False,
    model: Model = "default",
    json: Json = False,
) -> None:
    """Enrol everyone in a manifest or a data set, with their consent."""
    from gaitfuse.api.people import enroll_all
    from gaitfuse.reports.text import table

    reader, people = camera_reader(reading, camera), open_gallery(gallery, model, reading.device, may_be_new=True)
    enrolments = enroll_all(inputs, people, reader, chosen=chosen, consent=consent)
    show(enrolments, table(("person", "walks", "new"), (list(each.values()) for each in enrolments)), json)
    exit_on_failures(reader.failures)


@commands.command()
@with_reader_options
def adapt(
    reading: ReaderOptions,
    gallery: GalleryPath,
    inputs: Annotated[
        list[Path] | None, typer.Argument(metavar="INPUT...", help="A folder for each camera, or a manifest.")
    ] = None,
    camera: Camera = "",
    reset: Annotated[bool, typer.Option("--reset", help="Erase what was learnt before.")] = False,
    model: Model = "default",
    json: Json = False,
) -> None:
    """Learn the cameras from unlabelled recordings of people who agreed, and from the enrolled walks."""
    from gaitfuse.api.site import adapt
    from gaitfuse.reports.gallery_text import adaptation_text

    if reset and not inputs:
        _file(gallery).reset_adaptation()
        show({"reset": True}, "what was learnt of the cameras is erased", json)
        return
    reader = camera_reader(reading, camera)
    summary = adapt(inputs or [], open_gallery(gallery, model, reading.device), reader, reset=reset)
    show(asdict(summary), adaptation_text(summary), json)
    exit_on_failures(reader.failures)


@commands.command()
def cameras(gallery: GalleryPath, model: Model = "default", device: Device = "auto", json: Json = False) -> None:
    """Show the gallery's cameras, and what it has learnt of each."""
    from gaitfuse.reports.gallery_text import adaptation_text

    summary = open_gallery(gallery, model, device).cameras()
    show(asdict(summary), adaptation_text(summary), json)


@commands.command()
def calibrate(gallery: GalleryPath, model: Model = "default", device: Device = "auto", json: Json = False) -> None:
    """Fit the thresholds for unknown to the enrolled people, and report the error rates."""
    from gaitfuse.reports.gallery_text import calibration_text

    result = open_gallery(gallery, model, device).calibrate()
    show(asdict(result), calibration_text(result), json)


@commands.command()
@with_reader_options
def test(
    reading: ReaderOptions,
    inputs: LabelledInputs,
    gallery: GalleryPath,
    camera: Camera = "",
    false_names: FalseNames = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Show the trade-off as a page.")] = None,
    model: Model = "default",
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Count right, wrong and unknown answers, and strangers named, on labelled recordings."""
    from gaitfuse.api.site import measure_errors
    from gaitfuse.files import refuse_to_overwrite
    from gaitfuse.reports.gallery_text import error_rates_text

    refuse_to_overwrite(report, overwrite, [".html"])
    reader, people = camera_reader(reading, camera), open_gallery(gallery, model, reading.device)
    rates = measure_errors(inputs, people, reader, false_names=false_names, report=report)
    show(asdict(rates), error_rates_text(rates), json)
    exit_on_failures(reader.failures)
