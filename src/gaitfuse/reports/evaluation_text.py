"""Scores and studies as plain text."""

from typing import Any

from gaitfuse.errors import printable
from gaitfuse.reports.text import table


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
