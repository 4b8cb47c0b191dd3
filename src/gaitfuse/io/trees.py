"""Folders whose names label their walks."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from gaitfuse.errors import GaitfuseError
from gaitfuse.files import list_directory
from gaitfuse.io.entries import Entry
from gaitfuse.io.masks import IMAGE_SUFFIXES
from gaitfuse.io.pose_formats import POSE_READERS

TREE = "{person}/{condition}/{view}"
WALK_SUFFIXES = tuple(POSE_READERS)
_FIELDS = ("person", "condition", "view")


def find_by_pattern(root: Path, pattern: str) -> Iterator[Entry]:
    """Walks whose path fits, as `{person}/{view}_*_{condition}`. A walk is a folder, or a file less its suffix."""
    levels = pattern.replace("\\", "/").strip("/").split("/")
    named = re.findall(r"\{(.*?)\}", pattern)
    if levels[-1].lower().endswith(IMAGE_SUFFIXES):  # the frames' own names label nothing
        named = re.findall(r"\{(.*?)\}", "/".join(levels := levels[:-1]))
    if "person" not in named or not set(named) <= set(_FIELDS):
        raise GaitfuseError(
            f"pattern {pattern!r} must lead to each walk's own folder or file, with {{person}} and any of "
            "{condition}, {view} and *"
        )
    yield from _descend(root, levels, {})


def _descend(folder: Path, levels: list[str], labels: dict[str, str]) -> Iterator[Entry]:
    expression, last = _expression(levels[0], labels), len(levels) == 1
    for child in list_directory(folder):
        names = [child.name]
        if not child.is_dir():
            if not last or not child.name.lower().endswith(WALK_SUFFIXES):
                continue
            names.insert(0, child.name.rpartition(".")[0])
        if match := next(
            filter(None, (expression.fullmatch(unicodedata.normalize("NFC", name)) for name in names)), None
        ):
            found = labels | match.groupdict()
            if last:
                yield Entry(found["person"], found.get("condition", ""), found.get("view", ""), folder / child.name)
            else:
                yield from _descend(folder / child.name, levels[1:], found)


def _expression(level: str, known: dict[str, str]) -> re.Pattern[str]:
    """A label that comes twice must be the same both times."""
    pieces, seen = [], set()
    for piece in re.split(r"(\{\w+\}|\*)", level):
        name = piece[1:-1] if piece.startswith("{") else ""
        if name in known:
            pieces.append(re.escape(known[name]))
        elif name in _FIELDS:
            pieces.append(f"(?P={name})" if name in seen else f"(?P<{name}>.+?)")
            seen.add(name)
        else:
            pieces.append(".*?" if piece == "*" else re.escape(piece))
    return re.compile("".join(pieces), re.S)
