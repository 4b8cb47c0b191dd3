"""A CSV that lists walks, as people and spreadsheets save it."""

import csv
import io
import os
import unicodedata
from pathlib import Path
from typing import Any

from gaitfuse.errors import GaitfuseError, format_list, wrap_errors
from gaitfuse.files import as_path
from gaitfuse.io.entries import Entry, Listing
from gaitfuse.names import clean_name

_LABELS, _PATHS = ("person", "condition", "view"), ("silhouettes", "poses", "video")
_CHOICES = {"split": ("train", "test"), "role": ("gallery", "probe")}
_COLUMNS = (*_LABELS, *_PATHS, *_CHOICES)
_MAX_HEADER_LINE = 20


def is_manifest(path: Path, *, labelled: bool = True) -> bool:
    is_table = path.is_file() and path.suffix.lower() in (".csv", ".tsv")
    return is_table and _find_header(_read_text(path), labelled) is not None


def read_manifest(path: Path, *, labelled: bool = True) -> Listing:
    """Unless its walks must be `labelled`, a manifest needs no `person` column."""
    text = _read_text(path)
    if (header := _find_header(text, labelled)) is None:
        raise GaitfuseError(f"{path}: is not a manifest: no line names a person column and one of {', '.join(_PATHS)}")
    delimiter, header_line, names = header
    if twice := [name for name in _COLUMNS if names.count(name) > 1]:
        raise GaitfuseError(f"{path}: has two {twice[0]} columns")
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    entries, first_lines = [], dict[tuple[str, ...], int]()
    with wrap_errors(path, "is not valid CSV", csv.Error):
        for row in rows:
            cells = [cell.strip() for cell in row]
            if rows.line_num <= header_line or not any(cells) or _is_header(cells, names):
                continue
            place = f"{path}, line {rows.line_num}"
            if any(cells[len(names) :]):
                raise GaitfuseError(f"{place}: has more cells than the header; quote a value that holds {delimiter!r}")
            entry = _parse_row(dict(zip(names, cells, strict=False)), path.parent, place)
            if labelled and not entry.person:
                raise GaitfuseError(f"{place}: names no person")
            files = tuple(os.path.normpath(file) for file in (entry.path, entry.silhouettes, entry.poses) if file)
            first_line = first_lines.setdefault(files, rows.line_num)
            if first_line != rows.line_num:
                raise GaitfuseError(f"{place}: lists the same files as line {first_line}")
            entries.append(entry)
    if not entries:
        raise GaitfuseError(f"{path}: lists no walks")
    notes = []
    if unknown := [name for name in names if name and name not in _COLUMNS]:
        notes.append(f"{path}: columns that are not among {', '.join(_COLUMNS)} were ignored: {format_list(unknown)}")
    return Listing("manifest", entries, notes=tuple(notes))


def _read_text(path: Path) -> str:
    with (
        wrap_errors(path, "cannot be read", OSError),
        wrap_errors(path, 'is not UTF-8; save it as "CSV UTF-8"', UnicodeError),
    ):
        return path.read_text("utf-8-sig")


def _find_header(text: str, labelled: bool) -> tuple[str, int, list[str]] | None:
    """The delimiter, the line's number and the columns' names. A title may stand above."""
    for number, line in enumerate(text.split("\n", _MAX_HEADER_LINE)[:_MAX_HEADER_LINE], 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            names = _column_names(cells)
            has_label = "person" in names or (not labelled and "view" in names)
            if has_label and any(name in _PATHS for name in names):
                return delimiter, number, names
    return None


def _column_names(cells: list[str]) -> list[str]:
    """`camera` is another name for `view`."""
    names = [clean_name(cell).lower() for cell in cells]
    return names if "view" in names else ["view" if name == "camera" else name for name in names]


def _is_header(cells: list[str], names: list[str]) -> bool:
    """Manifests that were joined end to end repeat their header."""
    return any(cell.lower() in _PATHS for cell in cells) and _column_names(cells) == names


def _parse_row(cells: dict[str, str], folder: Path, place: str) -> Entry:
    for name in _COLUMNS:
        if any(unicodedata.category(letter) == "Cc" for letter in cells.get(name, "")):
            raise GaitfuseError(f"{place}: {name} has a control character: {cells[name]!r}")
    fields: dict[str, Any] = {name: clean_name(cells.get(name, "")) for name in _LABELS}
    for name, choices in _CHOICES.items():
        fields[name] = cells.get(name, "").lower()
        if fields[name] not in (*choices, ""):
            raise GaitfuseError(f"{place}: {name} is {cells[name]!r}, and must be {' or '.join(choices)}")
    paths = {name: folder / as_path(cells[name].replace("\\", "/")) for name in _PATHS if cells.get(name)}
    if not paths or ("video" in paths and len(paths) > 1):
        raise GaitfuseError(f"{place}: must name a video, or else silhouettes, poses or both")
    return Entry(**fields, path=paths.get("video"), silhouettes=paths.get("silhouettes"), poses=paths.get("poses"))
