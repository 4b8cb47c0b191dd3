"""Keeping what was read: videos as a data set, and any walks as embeddings."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gaitfuse.api.read import Reader
from gaitfuse.data.check import summarise
from gaitfuse.data.importing import import_listing
from gaitfuse.errors import GaitfuseError
from gaitfuse.files import atomic_path
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.io.entries import Entry, Listing
from gaitfuse.reports.sheets import write_sheet
from gaitfuse.video.front_end import VIDEO_SUFFIXES, FrontEnd, is_video
from gaitfuse.walk import Walk


def extract(videos: Sequence[Path], out: Path, front_end: FrontEnd) -> dict[str, Any]:
    for video in videos:
        if not is_video(video):
            raise GaitfuseError(f"{video}: is not a video ({', '.join(VIDEO_SUFFIXES)})")
    dataset = import_listing(Listing("video", [Entry(path=video) for video in dict.fromkeys(videos)]), out, front_end)
    write_sheet(dataset, out / "preview.png", 40)
    return summarise(dataset) | {"preview": str(out / "preview.png")}


def write_embeddings(inputs: Sequence[Path], out: Path, reader: Reader, recognizer: Recognizer) -> int:
    """Returns how many walks there were. With none, nothing is written."""
    labels = []

    def walks() -> Iterator[Walk]:
        for walk, _ in reader.each(inputs, recognizer):
            labels.append((walk.source, walk.span, walk.person, walk.condition, walk.view))
            yield walk

    embeddings = list(recognizer.stream(walks()))
    if embeddings:
        columns: dict[str, Any] = dict(
            zip(("sources", "frames", "people", "conditions", "views"), zip(*labels, strict=True), strict=True)
        )
        with atomic_path(out) as draft, draft.open("wb") as file:
            np.savez(file, embeddings=np.array(embeddings), model=recognizer.fingerprint, **columns)
    return len(embeddings)
