"""A data set's summary as plain text."""

from collections.abc import Iterator
from typing import Any

from gaitfuse.errors import format_list, printable

_EXAMPLES = 5


def dataset_text(summary: dict[str, Any], *, whole: bool, hint: str = "checking the data set lists all") -> str:
    """With `whole`, every dropped, doubtful and corrected walk; otherwise a few, and a `hint` on seeing the rest."""
    return "\n".join(map(printable, _dataset_lines(summary, whole, hint)))


def _dataset_lines(summary: dict[str, Any], whole: bool, hint: str) -> Iterator[str]:
    yield "{walks:,} walks of {people:,} people, {frames:,} frames ({layout}, {alignment} alignment)".format(**summary)
    yield "{with_silhouettes:,} with silhouettes, {with_keypoints:,} with keypoints".format(**summary)
    yield "frames a walk: {least} to {most}, median {median}".format(**summary["frames_per_walk"])
    for label in ("conditions", "views", "splits", "roles"):
        if set(summary[label]) != {""}:
            counts = (f"{name or 'none'} ({count:,})" for name, count in summary[label].items())
            yield f"{label}: {format_list(counts, 14)}"
    yield from (f"warning: {warning}" for warning in summary["warnings"])
    for kind, examples in {"dropped": _EXAMPLES, "doubtful": _EXAMPLES, "corrected": 1}.items():
        if listed := summary[kind]:
            shown = listed if whole else listed[:examples]
            yield f"{len(listed):,} {kind}" + (f" ({hint}):" if len(shown) < len(listed) else ":")
            yield from (f"  {item}" if kind == "dropped" else "  {source}: {reason}".format(**item) for item in shown)
