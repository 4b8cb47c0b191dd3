"""Identified walks beside their nearest matches, as a page."""

from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gaitfuse.gallery.gallery import Gallery
from gaitfuse.gallery.results import Match
from gaitfuse.reports.pages import write_page
from gaitfuse.reports.sheets import numbered, strip
from gaitfuse.walk import Walk

Row = TypeVar("Row")

_MAX_WALKS, _CANDIDATES, _FRAMES = 200, 3, 4


def in_time_order(rows: Sequence[Row], match_of: Callable[[Row], Match]) -> list[Row]:
    """Source by source. Where every row has a clock time, the sources are in the order of theirs."""
    sources = list(dict.fromkeys(match_of(row).source for row in rows))
    starts = {match_of(row).source: match_of(row).clock or "" for row in reversed(rows)}
    if all(starts.values()):
        sources.sort(key=lambda source: datetime.fromisoformat(starts[source]).timestamp())
    places = {source: place for place, source in enumerate(sources)}
    return sorted(rows, key=lambda row: (places[match_of(row).source], match_of(row).frames[0]))


class MatchReport:
    """It keeps a picture of each walk as it comes, and not the walk."""

    def __init__(self, gallery: Gallery, *, colour: bool = True) -> None:
        self._gallery, self._colour, self._rows, self._omitted = gallery, colour, list[Any](), 0

    def add(self, walk: Walk | None, match: Match, crop: np.ndarray | None = None) -> None:
        if len(self._rows) == _MAX_WALKS:
            self._omitted += 1
            return
        candidates = [(each, strip(self._gallery.walk(each.walk), _FRAMES)) for each in match.candidates[:_CANDIDATES]]
        pictures = [numbered(crop, match.track)] if crop is not None and self._colour else []
        pictures += [] if walk is None else [strip(walk, _FRAMES)]
        self._rows.append((match, np.hstack(pictures) if pictures else None, candidates))

    def write(self, path: Path, *, simulated: bool = False) -> None:
        rows = in_time_order(self._rows, lambda row: row[0])
        write_page("matches.html", path, rows=rows, omitted=self._omitted, simulated=simulated)
