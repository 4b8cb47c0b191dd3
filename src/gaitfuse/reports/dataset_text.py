"""A data set's summary as plain text."""

from collections.abc import Iterator
from typing import Any

from gaitfuse.errors import format_list, printable

_EXAMPLES = 5


def dataset_text(summary: dict[str, Any], *, whole: bool) -> str:
    """With `whole`, every dropped, doubtful and corrected walk; otherwise a few."""
    return "\n".join(map(printable, _dataset_lines(summary, None if whole else _EXAMPLES)))


def _dataset_lines(summary: dict[str, Any], most: int | None) -> Iterator[str]:
    yield "{walks:,} walks of {people:,} people, {frames:,} frames ({layout}, {alignment} alignment)".format(**summary)
    yield "{with_silhouettes:,} with silhouettes, {with_keypoints:,} with keypoints".format(**summary)
    yield "frames a walk: {least} to {most}, median {median}".format(**summary["frames_per_walk"])
    for label in ("conditions", "views", "splits", "roles"):
        if set(summary[label]) != {""}:
            yield f"{label}: " + format_list(
                (f"{name or 'none'} ({count:,})" for name, count in summary[label].items()), 14
            )
    yield from (f"warning: {warning}" for warning in summary["warnings"])
    for kind in ("dropped", "doubtful", "corrected"):
        if listed := summary[kind]:
            shown = listed[: 0 if most and kind == "corrected" else most]
            yield f"{len(listed):,} {kind}" + (
                " (`gaitfuse data check` lists all)" if len(shown) < len(listed) else ":"
            )
            yield from (f"  {item}" if kind == "dropped" else "  {source}: {reason}".format(**item) for item in shown)
