"""The options and the output that commands share."""

import functools
import json
import tomllib
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gaitfuse.cli.messages import print_message
from gaitfuse.errors import GaitfuseError, printable

if TYPE_CHECKING:
    from gaitfuse.inference.recognizer import Recognizer

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace output files that exist.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Half = Annotated[
    bool, typer.Option("--bfloat16", help="Embed in half precision where the device has it: less exactly.")
]
Model = Annotated[str, typer.Option(help="default, gei or a model file.")]
Changes = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the recipe.")]


def command_group(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )


def shares_work(command: Callable[..., None]) -> Callable[..., None]:
    """Under `torchrun`, only the first process runs the command, and the others embed and read videos for it."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from gaitfuse.processes import run_together

        run_together(functools.partial(command, **arguments))

    return run


def show(result: Any, text: str, as_json: bool) -> None:
    print(json.dumps(result, indent=1) if as_json else "\n".join(map(printable, text.split("\n"))))


def exit_on_failures(failures: list[str]) -> None:
    """Report the inputs that were passed over, once the rest are done."""
    for failure in failures:
        print_message(f"error: {failure}")
    if failures:
        raise typer.Exit(1)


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
    from gaitfuse.api.sharing import load_shared_recognizer

    return load_shared_recognizer(model, device, "bfloat16" if half else "float32")
