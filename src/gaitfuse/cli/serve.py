"""The local web app."""

from pathlib import Path
from typing import Annotated

import typer

from gaitfuse.cli.common import Model, load_recognizer
from gaitfuse.cli.reader_options import ReaderOptions, with_reader_options
from gaitfuse.errors import GaitfuseError, require_extra


@with_reader_options
def serve(
    reading: ReaderOptions,
    gallery: Annotated[Path | None, typer.Option(metavar="FILE", help="A gallery, or the name of a new one.")] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Open on simulated people, and keep nothing.")] = False,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="By default 8765 if it is free. 0 picks any.")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    max_upload: Annotated[int, typer.Option(metavar="MB", min=1, help="The largest recording to accept.")] = 4000,
    model: Model = "default",
) -> None:
    """Enrol, identify and measure errors in a browser, on this machine only."""
    if demo == (gallery is not None):
        raise GaitfuseError("give either --gallery FILE, which may be new, or --demo")
    require_extra("web", "fastapi", "uvicorn", "python_multipart", "av")
    from gaitfuse.web.server import serve

    serve(
        gallery,
        load_recognizer(model, reading.device),
        reading.reader(),
        announce=lambda url: print(url, flush=True),
        port=port,
        open_browser=not no_browser,
        max_upload_bytes=max_upload * 10**6,
    )
