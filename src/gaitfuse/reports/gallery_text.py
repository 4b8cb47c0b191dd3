"""A gallery's answers as plain text."""

from gaitfuse.gallery.error_rates import ErrorRates
from gaitfuse.gallery.results import AdaptationSummary
from gaitfuse.gallery.verification import Verification
from gaitfuse.reports.text import table
from gaitfuse.scoring.calibration import Calibration
from gaitfuse.scoring.rates import Rate

NO_CAMERA = "(no name)"
OUTCOME_HEADINGS = ("right", "wrong", "unknown", "strangers named", "strangers unknown", "no walk found")
_RATE_LABELS = ("strangers given a name", "enrolled people named rightly", "enrolled people named wrongly")


def verification_text(result: Verification) -> str:
    verdict = "probably the same person" if result["same"] else "no match"
    ending = (
        f"no verdict: {result['reason']}" if result["reason"] else f"threshold {result['threshold']:.3f}: {verdict}"
    )
    return f"distance {result['distance']:.3f}, {ending}"


def adaptation_text(summary: AdaptationSummary) -> str:
    rows = (
        (each.camera or NO_CAMERA, each.kind, each.walks, each.enrolled_people, "yes" if each.learnt else "no")
        for each in summary.cameras
    )
    lines = [table(("camera", "kind", "unlabelled walks", "people enrolled", "learnt"), rows)]
    lines += [
        f"{each.camera or NO_CAMERA} was held back: {each.held_back}" for each in summary.cameras if each.held_back
    ]
    if any(each.learnt for each in summary.cameras):
        lines.append(
            f"How one person's walks differ is learnt from {summary.paired_walks:,} walks matched across cameras, "
            f"and {summary.labelled_walks:,} enrolled walks."
        )
    if summary.new_walks or summary.poor_walks:
        lines.append(f"{summary.new_walks:,} walks were new, and {summary.poor_walks:,} could not be judged.")
    return "\n".join([*lines, summary.advice] if summary.advice else lines)


def _rate_lines(strangers_named: Rate | None, right: Rate | None, wrong: Rate | None) -> list[str]:
    rates = zip(_RATE_LABELS, (strangers_named, right, wrong), strict=True)
    return [f"{label}: {rate or 'not measured'}" for label, rate in rates]


def calibration_text(result: Calibration) -> str:
    return "\n".join(
        [
            result.note,
            f"Aiming at {100 * result.false_names:g}% of strangers, on people left out of the fit (95% intervals):",
            *_rate_lines(*(result.rates[name] for name in ("strangers_named", "recognised", "misnamed"))),
            "These are enrolled walks. Other days and cameras are recognised less often.",
        ]
    )


def error_rates_text(result: ErrorRates) -> str:
    people = [(name, *counts.values()) for name, counts in result.people.items()]
    cameras = [(name or NO_CAMERA, *counts.values()) for name, counts in result.cameras.items()]
    rates = result.rates
    summary = [
        f"Aiming at {100 * rates.false_names:g}% of strangers (95% intervals):",
        *_rate_lines(rates.strangers_named, rates.right, rates.wrong),
        counting_note(result),
    ]
    tables = table(("person", *OUTCOME_HEADINGS), people), table(("camera", *OUTCOME_HEADINGS), cameras)
    return "\n\n".join([*tables, "\n".join(summary)])


def counting_note(result: ErrorRates) -> str:
    return (
        "Anyone who is not enrolled is a stranger. An enrolled person's recording with no walk counts as not named. "
        f"{result.poor_walks} walks could not be judged and count as unknown, "
        f"and {result.enrolled_walks} were left out because they are enrolled."
    )
