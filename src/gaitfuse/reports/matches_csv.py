"""Answers as a table for a spreadsheet."""

import csv
import io
from collections.abc import Iterable

from gaitfuse.errors import printable
from gaitfuse.gallery.results import Match

_COLUMNS = (
    *("source", "track", "start", "end", "clock", "camera", "person", "nearest", "distance", "threshold", "walks"),
    *("reason", "first_frame", "last_frame", "left", "top", "right", "bottom"),
)


def matches_csv(matches: Iterable[Match]) -> str:
    """A row for each answer. `person` is empty for unknown, and `start` and `end` are in seconds."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_COLUMNS)
    for match in matches:
        nearest = match.candidates[0] if match.candidates else None
        scores = (nearest.person, round(nearest.distance, 4), round(match.threshold, 4)) if nearest else (None,) * 3
        when = *(match.seconds or (None, None)), match.clock
        where = *match.frames, *(match.box or (None,) * 4)
        row = match.source, match.track, *when, match.camera, match.person, *scores, match.walks, match.reason, *where
        writer.writerow(_as_plain_text(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue()


def _as_plain_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text  # noqa: RUF001
