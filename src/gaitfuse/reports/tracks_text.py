"""Tracks and their answers as plain text."""

from collections.abc import Sequence
from typing import Any

from gaitfuse.gallery.results import Match
from gaitfuse.reports.text import table
from gaitfuse.walk import UNKNOWN

NO_WALK = "no walk"
_NOBODY = "Nobody is seen."


def answer(match: Match) -> str:
    return match.person or (UNKNOWN if match.walks else NO_WALK)


def matches_text(matches: Sequence[Match]) -> str:
    rows = [
        _place(match.source, match.track, match.seconds, match.clock)
        | {
            "frames": "" if match.seconds else "{}-{}".format(*match.frames),
            "camera": match.camera or "",
            "person": answer(match),
            "nearest": match.candidates[0].person if match.candidates else "",
            "distance": f"{match.candidates[0].distance:.3f}" if match.candidates else "",
            "threshold": f"{match.threshold:.3f}" if match.candidates else "",
        }
        for match in matches
    ]
    return _table(rows, [match.reason for match in matches])


def tracks_text(tracks: Sequence[dict[str, Any]]) -> str:
    """Of the tracks in `extract`'s summary."""
    rows = [
        _place(each["source"], each["track"], each["seconds"], each["clock"]) | {"walks": str(each["walks"])}
        for each in tracks
    ]
    return _table(rows, [each["reason"] for each in tracks])


def _place(source: str, track: int | None, seconds: Sequence[float] | None, clock: str | None) -> dict[str, str]:
    times = "{:.1f}-{:.1f}".format(*seconds) if seconds else ""
    return {"source": source, "track": str(track or ""), "seconds": times, "clock": clock or ""}


def _table(rows: Sequence[dict[str, str]], reasons: Sequence[str | None]) -> str:
    """Without the columns that are empty throughout. Each reason follows its row."""
    if not rows:
        return _NOBODY
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    lines = table(columns, ([row[name] for name in columns] for row in rows)).split("\n")
    return "\n".join(
        f"{line.ljust(len(lines[0]))}  {reason}" if reason else line
        for line, reason in zip(lines, [None, *reasons], strict=True)
    )
