"""Folders whose names label their walks."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from gaitfuse.errors import GaitfuseError
from gaitfuse.files import list_directory
from gaitfuse.io.entries import Entry
from gaitfuse.io.images import IMAGE_SUFFIXES, MULTI_FRAME_SUFFIXES, is_mask_file
from gaitfuse.io.poses import POSE_SUFFIXES
from gaitfuse.video.file_types import VIDEO_SUFFIXES

TREE = "{person}/{condition}/{view}"
_FIELDS = ("person", "condition", "view")


def find_by_pattern(
    root: Path, pattern: str, *, media: bool = False, skipped: list[Path] | None = None
) -> Iterator[Entry]:
    """Walks whose path fits a pattern such as `{person}/{view}_*_{condition}`.

    Args:
        root: The folder that the pattern starts from.
        pattern: It leads to each walk's folder, or to its file with or without the suffix.
        media: Whether videos and multi-page images count as walks, besides pose files and arrays.
        skipped: Gets the folders that lead to no walk, and the walks' files whose names do not fit.
    """
    levels = pattern.replace("\\", "/").strip("/").split("/")
    if levels[-1].lower().endswith(IMAGE_SUFFIXES) and any("{person}" in level for level in levels[:-1]):
        levels.pop()  # it names the frames, and a walk is their folder
    fields = re.findall(r"\{(.*?)\}", "/".join(levels))
    if "person" not in fields or not set(fields) <= set(_FIELDS):
        raise GaitfuseError(
            f"pattern {pattern!r} must lead to each walk's own folder or file, with {{person}} and any of "
            "{condition}, {view} and *"
        )
    yield from _descend(root, levels, {}, media, [] if skipped is None else skipped)


def _descend(
    folder: Path, levels: list[str], labels: dict[str, str], media: bool, skipped: list[Path]
) -> Iterator[Entry]:
    expression, is_last = _compile_level(levels[0], labels), len(levels) == 1
    for name, is_folder in _candidates(folder, files=is_last, media=media):
        text = unicodedata.normalize("NFC", name)
        match = None if is_folder else expression.fullmatch(text.rpartition(".")[0])
        if not (match := match or expression.fullmatch(text)):
            skipped.append(folder / name)
            continue
        found = labels | match.groupdict()
        if is_last:
            yield Entry(found["person"], found.get("condition", ""), found.get("view", ""), folder / name)
            continue
        skipped_before, has_walk = len(skipped), False
        for entry in _descend(folder / name, levels[1:], found, media, skipped):
            has_walk = True
            yield entry
        if not has_walk and len(skipped) == skipped_before:
            skipped.append(folder / name)


def _candidates(folder: Path, *, files: bool, media: bool) -> Iterator[tuple[str, bool]]:
    """The name of each subfolder and, with `files`, of each file that could be a walk; and whether it is a folder."""
    stills = set()
    for child in list_directory(folder):
        if child.is_dir():
            yield child.name, True
        elif files:
            suffix = "." + child.name.rpartition(".")[2].lower()
            if suffix in POSE_SUFFIXES or (media and suffix in VIDEO_SUFFIXES):
                yield child.name, False
            elif media and suffix in MULTI_FRAME_SUFFIXES and suffix not in stills:
                if is_mask_file(folder / child.name):
                    yield child.name, False
                else:  # single frames come in thousands, so the rest of their kind are not opened
                    stills.add(suffix)


def _compile_level(level: str, known: dict[str, str]) -> re.Pattern[str]:
    """A label that comes twice must be the same both times, in either case."""
    pieces, seen = [], set()
    for piece in re.split(r"(\{\w+\}|\*)", level):
        field = piece[1:-1] if piece.startswith("{") else ""
        if field in known:
            pieces.append(f"(?i:{re.escape(known[field])})")
        elif field in _FIELDS:
            pieces.append(f"(?i:(?P={field}))" if field in seen else f"(?P<{field}>.+?)")
            seen.add(field)
        else:
            pieces.append(".*?" if piece == "*" else re.escape(piece))
    return re.compile("".join(pieces), re.S)
