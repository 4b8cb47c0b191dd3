"""Matches and a gallery's error rates as plain text."""

from typing import Any

from gaitfuse.reports.text import table
from gaitfuse.walk import UNKNOWN


def matches_text(matches: list[dict[str, Any]]) -> str:
    rows = (
        (
            match["source"],
            "{}-{}".format(*match["frames"]),
            match["person"] or UNKNOWN,
            nearest["person"],
            f"{nearest['distance']:.3f}",
            f"{match['threshold']:.3f}",
        )
        for match in matches
        for nearest in match["candidates"][:1]
    )
    return table(("source", "frames", "person", "nearest", "distance", "threshold"), rows)


def calibration_text(result: dict[str, Any]) -> str:
    lines = [
        "threshold {threshold:.3f} for {people} people, from {probes} walks",
        "strangers given a name: {strangers_named:.1f}%",
    ]
    if result["recognised"] is not None:
        lines += ["enrolled people recognised: {recognised:.1f}%", "enrolled people misnamed: {misnamed:.1f}%"]
    return "\n".join([*lines, "These are the walks it was fitted to; other days and cameras will do worse."]).format(
        **result
    )
