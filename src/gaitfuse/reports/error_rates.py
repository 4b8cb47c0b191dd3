"""A gallery's errors on labelled walks, as a page."""

from pathlib import Path

from gaitfuse.gallery.error_rates import ErrorRates
from gaitfuse.reports.charts import trade_off
from gaitfuse.reports.gallery_text import NO_CAMERA, OUTCOME_HEADINGS, counting_note
from gaitfuse.reports.pages import write_page


def write_error_rates(result: ErrorRates, path: Path) -> None:
    settings = [100 * point.false_names for point in result.trade_off]
    curves = {
        label: [getattr(point, name).percent for point in result.trade_off]
        for label, name in (
            ("Named rightly", "right"),
            ("Named wrongly", "wrong"),
            ("Strangers named", "strangers_named"),
        )
        if getattr(result.rates, name)
    }
    write_page(
        "error_rates.html",
        path,
        result=result,
        chart=trade_off(settings, curves, 100 * result.rates.false_names) if curves else None,
        headings=OUTCOME_HEADINGS,
        no_camera=NO_CAMERA,
        counting=counting_note(result),
    )
