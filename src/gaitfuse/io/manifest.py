"""A CSV that lists walks, as people and spreadsheets save it."""

import csv
import io
import unicodedata
from pathlib import Path
from typing import Any

from gaitfuse.errors import GaitfuseError, format_list, wrap_errors
from gaitfuse.files import as_path
from gaitfuse.io.entries import Entry, Listing

_LABELS, _PATHS = ("person", "condition", "view"), ("silhouettes", "poses", "video")
_CHOICES = {"split": ("train", "test"), "role": ("gallery", "probe")}
_COLUMNS = (*_LABELS, *_PATHS, *_CHOICES)
_LINES_ABOVE_HEADER = 20


def is_manifest(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in (".csv", ".tsv") and _header(_text(path)) is not None


def read_manifest(path: Path) -> Listing:
    text = _text(path)
    if (header := _header(text)) is None:
        raise GaitfuseError(f"{path}: is not a manifest: no line names a person column and one of {', '.join(_PATHS)}")
    delimiter, header_line, names = header
    if twice := [name for name in _COLUMNS if names.count(name) > 1]:
        raise GaitfuseError(f"{path}: has two {twice[0]} columns")
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    entries, lines = [], dict[tuple[Path | None, ...], int]()
    with wrap_errors(path, "is not valid CSV", csv.Error):
        for row in rows:
            cells = [cell.strip() for cell in row]
            if rows.line_num <= header_line or not any(cells) or [cell.lower() for cell in cells] == names:
                continue
            place = f"{path}, line {rows.line_num}"
            if any(cells[len(names) :]):
                raise GaitfuseError(f"{place}: has more cells than the header; quote a value that holds {delimiter!r}")
            entries.append(entry := _entry(dict(zip(names, cells, strict=False)), path.parent, place))
            if (
                first := lines.setdefault((entry.path, entry.silhouettes, entry.poses), rows.line_num)
            ) != rows.line_num:
                raise GaitfuseError(f"{place}: lists the same files as line {first}")
    if not entries:
        raise GaitfuseError(f"{path}: lists no walks")
    unknown = [name for name in names if name and name not in _COLUMNS]
    notes = (
        (f"{path}: columns that are not among {', '.join(_COLUMNS)} were ignored: {format_list(unknown)}",)
        if unknown
        else ()
    )
    return Listing("manifest", entries, notes=notes)


def _text(path: Path) -> str:
    with (
        wrap_errors(path, "cannot be read", OSError),
        wrap_errors(path, 'is not UTF-8; save it as "CSV UTF-8"', UnicodeError),
    ):
        return path.read_text("utf-8-sig")


def _header(text: str) -> tuple[str, int, list[str]] | None:
    """The delimiter, the line's number and the columns' names. A title may stand above."""
    for number, line in enumerate(text.split("\n", _LINES_ABOVE_HEADER)[:_LINES_ABOVE_HEADER], 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            names = [name.strip().lower() for name in cells]
            if "person" in names and any(name in _PATHS for name in names):
                return delimiter, number, names
    return None


def _entry(cells: dict[str, str], folder: Path, place: str) -> Entry:
    for name in _COLUMNS:
        if any(unicodedata.category(letter) == "Cc" for letter in cells.get(name, "")):
            raise GaitfuseError(f"{place}: {name} has a control character: {cells[name]!r}")
    fields: dict[str, Any] = {name: unicodedata.normalize("NFC", cells.get(name, "")) for name in _LABELS}
    if not fields["person"]:
        raise GaitfuseError(f"{place}: names no person")
    for name, choices in _CHOICES.items():
        fields[name] = cells.get(name, "").lower()
        if fields[name] not in (*choices, ""):
            raise GaitfuseError(f"{place}: {name} is {cells[name]!r}, and must be {' or '.join(choices)}")
    paths = {name: folder / as_path(cells[name].replace("\\", "/")) for name in _PATHS if cells.get(name)}
    if not paths or ("video" in paths and len(paths) > 1):
        raise GaitfuseError(f"{place}: must name a video, or else silhouettes, poses or both")
    return Entry(**fields, path=paths.get("video"), silhouettes=paths.get("silhouettes"), poses=paths.get("poses"))
