"""The options and the output that commands share."""

import json
import re
import sys
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gaitfuse.errors import GaitfuseError, printable

if TYPE_CHECKING:
    from gaitfuse.inference.recognizer import Recognizer

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace output files that exist.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Half = Annotated[bool, typer.Option("--bfloat16", help="On a GPU, embed in half precision, and so less exactly.")]
Model = Annotated[str, typer.Option(help="default, gei or a model file.")]
Joints = Annotated[
    str | None,
    typer.Option(metavar="ORDER", help="coco, h36m, openpose18, body25, body25b, halpe, wholebody or mediapipe."),
]
ImageSize = Annotated[str | None, typer.Option(metavar="WxH", help="For poses given as fractions of the image.")]
Detector = Annotated[Path | None, typer.Option(metavar="DIR", help="Another person detector, saved by Transformers.")]
PoseModel = Annotated[Path | None, typer.Option(metavar="FILE", help="Another BlazePose landmark model.")]
Changes = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the recipe.")]


def group(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )


def show(result: Any, text: str, as_json: bool) -> None:
    print(json.dumps(result, indent=1) if as_json else "\n".join(map(printable, text.split("\n"))))


def end_with(failures: list[str]) -> None:
    """Report the inputs that were passed over, once the rest are done."""
    for failure in failures:
        print(printable(f"error: {failure}"), file=sys.stderr)
    if failures:
        raise typer.Exit(1)


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*([1-9][0-9]{0,5})\s*[xX×]\s*([1-9][0-9]{0,5})\s*", text)):
        raise GaitfuseError(f"--image-size is a width and a height, such as 1920x1080, not {text!r}")
    return int(match[1]), int(match[2])


def parse_changes(changes: list[str] | None) -> dict[str, Any]:
    """Values are TOML, and text needs no quotes."""
    overrides = {}
    for change in changes or ():
        key, equals, value = (piece.strip() for piece in change.partition("="))
        if not equals or key in ("device", "recipe", "data", "out"):
            raise GaitfuseError(f"--set takes a recipe's KEY=VALUE, such as steps=100, not {change!r}")
        try:
            overrides[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = value
    return overrides


def load_recognizer(model: str, device: str, half: bool = False) -> "Recognizer":
    from gaitfuse.inference.recognizer import Recognizer

    return Recognizer.load(model, device, "bfloat16" if half else "float32")
