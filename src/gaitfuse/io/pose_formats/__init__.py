"""Pose files as estimators and data sets write them, each read to the same list of detections."""

import csv
from collections.abc import Callable
from pathlib import Path

import numpy as np

from gaitfuse.errors import GaitfuseError, wrap_errors
from gaitfuse.io.pose_formats.arrays import read_pose_array, read_pose_lines
from gaitfuse.io.pose_formats.detections import Detections
from gaitfuse.io.pose_formats.json_files import read_pose_json
from gaitfuse.io.pose_formats.tables import find_header, read_pose_table


def _read_text(path: Path) -> Detections:
    """Spreadsheets save tables with tabs as `.txt` too."""
    text = path.read_text("utf-8-sig")
    return read_pose_table(path) if "x" in text.lower() and find_header(text) else read_pose_lines(text, path)


POSE_READERS: dict[str, Callable[[Path], Detections]] = {
    ".json": read_pose_json,
    ".txt": _read_text,
    ".csv": read_pose_table,
    ".tsv": read_pose_table,
    ".npy": read_pose_array,
    ".pkl": read_pose_array,
}


def read_detections(path: Path) -> Detections:
    reader = POSE_READERS.get(path.suffix.lower())
    if reader is None:
        raise GaitfuseError(f"{path}: pose files end in {', '.join(POSE_READERS)}")
    damage = (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError, csv.Error)
    with (
        wrap_errors(path, "is not a pose file that can be read", *damage),
        wrap_errors(path, "is not UTF-8; save it as UTF-8", UnicodeError),
        np.errstate(over="ignore", invalid="ignore"),
    ):
        return reader(path)
