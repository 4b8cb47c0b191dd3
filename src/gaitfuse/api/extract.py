"""Saving videos' walks as a data set, and any walks as embeddings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gaitfuse.api.read import Reader
from gaitfuse.data.check import summarise
from gaitfuse.data.importing import import_listing
from gaitfuse.errors import GaitfuseError, format_list
from gaitfuse.files import PathLike, as_path, atomic_path
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.io.entries import Entry, Listing
from gaitfuse.io.images import is_mask_file
from gaitfuse.reports.sheets import write_sheet
from gaitfuse.video.front_end import VIDEO_SUFFIXES, FrontEnd, is_video
from gaitfuse.walk import Walk

_PREVIEW_WALKS = 40


def extract(videos: Sequence[PathLike], out: PathLike, front_end: FrontEnd) -> dict[str, Any]:
    """Import the videos' walks into the data set `out`, draw its preview, and return its summary."""
    paths, out = list(dict.fromkeys(map(as_path, videos))), as_path(out)
    for video in paths:
        if not is_video(video) and not is_mask_file(video):
            raise GaitfuseError(f"{video}: is not a video ({format_list(VIDEO_SUFFIXES, 6)})")
    dataset = import_listing(Listing("video", [Entry(path=video) for video in paths]), out, front_end)
    write_sheet(dataset, out / "preview.png", _PREVIEW_WALKS)
    return summarise(dataset) | {"preview": str(out / "preview.png")}


def write_embeddings(inputs: Sequence[Path], out: Path, reader: Reader, recognizer: Recognizer) -> int:
    """Write each walk's embedding and labels to the .npz file `out`, if there are any, and return their count."""
    columns = defaultdict[str, Any](list)

    def walks() -> Iterator[Walk]:
        for walk, _ in reader.each(inputs, recognizer):
            columns["sources"].append(walk.source)
            columns["frames"].append(walk.span)
            columns["tracks"].append(walk.track or 0)
            columns["people"].append(walk.person)
            columns["conditions"].append(walk.condition)
            columns["views"].append(walk.view)
            yield walk

    embeddings = list(recognizer.stream(walks()))
    if embeddings:
        with atomic_path(out) as draft, draft.open("wb") as file:
            np.savez(file, embeddings=np.array(embeddings), model=recognizer.fingerprint, **columns)
    return len(embeddings)
