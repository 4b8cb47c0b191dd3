"""Identified walks beside their nearest matches, as a page."""

from pathlib import Path
from typing import Any

from gaitfuse.gallery.gallery import Gallery
from gaitfuse.gallery.results import Match
from gaitfuse.reports.pages import write_page
from gaitfuse.reports.sheets import strip
from gaitfuse.walk import Walk

_MAX_WALKS, _CANDIDATES, _FRAMES = 200, 3, 4


class MatchReport:
    """It keeps a picture of each walk as it comes, and not the walk."""

    def __init__(self, gallery: Gallery) -> None:
        self._gallery, self._rows, self._omitted = gallery, list[Any](), 0

    def add(self, walk: Walk, match: Match) -> None:
        if len(self._rows) == _MAX_WALKS:
            self._omitted += 1
            return
        candidates = [(each, strip(self._gallery.walk(each.walk), _FRAMES)) for each in match.candidates[:_CANDIDATES]]
        self._rows.append((match, strip(walk, _FRAMES), candidates))

    def write(self, path: Path, *, simulated: bool = False) -> None:
        write_page("matches.html", path, rows=self._rows, omitted=self._omitted, simulated=simulated)
