"""Results as plain text."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gaitfuse.errors import printable, some
from gaitfuse.walk import UNKNOWN

_EXAMPLES = 5


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """The first column is set left and the others right."""
    lines = [
        [printable(f"{cell:.1f}" if isinstance(cell, float) else str(cell)) for cell in row] for row in (header, *rows)
    ]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in lines)


def provenance(summary: dict[str, Any]) -> dict[str, str]:
    """What was scored, on what, and how."""
    model = summary["model"]
    if summary["step"] is not None:
        model += f", step {summary['step']:,}" + (f" of {summary['steps']:,}" if summary["steps"] else "")
    facts = {
        "protocol": f"{summary['protocol']} ({summary['protocol_summary']})",
        "data": f"{summary['data']}, {summary['people']:,} {'simulated ' if summary['simulated'] else ''}people",
        "model": model,
    }
    if summary["recipe"]:
        changes = ", ".join(f"{key} = {now} (recipe: {before})" for key, (before, now) in summary["changes"].items())
        facts["recipe"] = f"{summary['recipe']}, " + (f"changed: {changes}" if changes else "unchanged")
    return facts


def evaluation_text(summary: dict[str, Any]) -> str:
    metrics = list(next(iter(summary["scores"].values())))
    rows = []
    for name, scores in summary["scores"].items():
        interval = (
            "{:.1f} to {:.1f}".format(*summary["intervals"][name]["rank1"]) if name in summary["intervals"] else ""
        )
        rows.append(
            [
                name,
                summary["probes"].get(name, ""),
                scores["rank1"],
                interval,
                *(scores.get(metric, "") for metric in metrics[1:]),
            ]
        )
    facts = [printable(f"{name + ':':10}{fact}") for name, fact in provenance(summary).items()]
    notes = [printable(f"note: {note}") for note in summary["notes"]]
    return "\n".join([*facts, "", table(["", "probes", "rank1", "95% interval", *metrics[1:]], rows), *notes])


def dataset_text(summary: dict[str, Any], *, whole: bool) -> str:
    """With `whole`, every dropped, doubtful and corrected walk; otherwise a few."""
    return "\n".join(map(printable, _dataset_lines(summary, None if whole else _EXAMPLES)))


def _dataset_lines(summary: dict[str, Any], most: int | None) -> Iterator[str]:
    yield "{walks:,} walks of {people:,} people, {frames:,} frames ({layout}, {alignment} alignment)".format(**summary)
    yield "{with_silhouettes:,} with silhouettes, {with_keypoints:,} with keypoints".format(**summary)
    yield "frames a walk: {least} to {most}, median {median}".format(**summary["frames_per_walk"])
    for label in ("conditions", "views", "splits", "roles"):
        if set(summary[label]) != {""}:
            yield f"{label}: " + some((f"{name or 'none'} ({count:,})" for name, count in summary[label].items()), 14)
    yield from (f"warning: {warning}" for warning in summary["warnings"])
    for kind in ("dropped", "doubtful", "corrected"):
        if listed := summary[kind]:
            shown = listed[: 0 if most and kind == "corrected" else most]
            yield f"{len(listed):,} {kind}" + (
                " (`gaitfuse data check` lists all)" if len(shown) < len(listed) else ":"
            )
            yield from (f"  {item}" if kind == "dropped" else "  {source}: {reason}".format(**item) for item in shown)


def study_text(study: dict[str, Any]) -> str:
    conditions = list(study["variants"][0]["rank1"])
    rows = [
        [
            variant["name"],
            f"{variant['parameters']:,}",
            *("{mean:.1f} ± {deviation:.1f}".format(**variant["rank1"][name]) for name in conditions),
            variant["published"] or "",
        ]
        for variant in study["variants"]
    ]
    return "\n".join(
        [
            printable(study["title"]),
            printable(study["method"]),
            "",
            table(["", "parameters", *conditions, study["published_on"]], rows),
        ]
    )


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
