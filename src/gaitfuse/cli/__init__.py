"""The command line. Commands import their work only when they run, so that `--help` is instant."""

import io
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import typer

from gaitfuse.cli import data, model, people, research
from gaitfuse.cli.common import group
from gaitfuse.errors import GaitfuseError, printable

app = group("Recognise people by their walk, from silhouettes and skeletons. Everything stays on this machine.")
for command in (people.demo, people.enroll, people.identify, people.verify, people.extract, people.embed):
    app.command()(command)
for job in (research.train, research.evaluate, research.ablate):
    app.command()(job)
app.add_typer(people.gallery_commands, name="gallery")
app.add_typer(data.commands, name="data")
app.add_typer(model.commands, name="model")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"gaitfuse {version('gaitfuse')}")
        raise typer.Exit


@app.callback()
def _options(_: bool = typer.Option(False, "--version", callback=_print_version, help="Show the version.")) -> None:
    pass


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(printable(f"warning: {message}"), file=sys.stderr)


def _with_home(argument: str) -> str:
    """A shell leaves `~` as it is in quotes and after `--option=`."""
    return re.sub(r"^(--[a-z-]+=)?~(?=/)", lambda match: f"{match[1] or ''}{Path.home()}", argument)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name in any script must not crash a narrow encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    if any("~/" in argument for argument in arguments or sys.argv):
        arguments = [*map(_with_home, arguments or sys.argv[1:])]  # otherwise Typer reads them, and globs on Windows
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            raise SystemExit(app(arguments, prog_name="gaitfuse", standalone_mode=False))
        except typer.TyperException as error:
            message = error.format_message()  # for a bare command, its help
            print(message if message.startswith("Usage:") else printable(f"error: {message}"), file=sys.stderr)
            raise SystemExit(error.exit_code) from None
        except (GaitfuseError, OSError) as error:
            print(printable(f"error: {error}"), file=sys.stderr)
            raise SystemExit(1) from None
