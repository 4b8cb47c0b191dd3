"""An ablation study's table: as text, as JSON and as a page."""

import json
from pathlib import Path
from typing import Any

from gaitfuse.errors import OutputExistsError, printable
from gaitfuse.files import write_atomically
from gaitfuse.reports.pages import write_page
from gaitfuse.reports.text import table

_TABLE_KEYS = {"title", "method", "published_on", "variants"}


class StudyFiles:
    """`NAME.json` and `NAME.html`, which replace only what an earlier run of a study wrote."""

    def __init__(self, folder: Path, name: str) -> None:
        self._json, self._page = folder / f"{name}.json", folder / f"{name}.html"

    def check_replaceable(self) -> None:
        for path, is_own in ((self._json, _is_study_table), (self._page, _is_study_page)):
            if path.exists() and not is_own(path):
                raise OutputExistsError(f"{path}: already exists, and no study wrote it; choose another folder")

    def write(self, study: dict[str, Any], pictures: list[dict[str, Any]]) -> None:
        self.check_replaceable()
        write_atomically(self._json, json.dumps(study, indent=1))
        write_page("study.html", self._page, study=study, rows=_row_names(study), pictures=pictures)


def _is_study_table(path: Path) -> bool:
    try:
        return json.loads(path.read_bytes()).keys() == _TABLE_KEYS
    except (OSError, ValueError, AttributeError):
        return False


def _is_study_page(path: Path) -> bool:
    return path.is_file() and b'<table id="scores">\n  <tr><th></th><th>parameters</th>' in path.read_bytes()


def _row_names(study: dict[str, Any]) -> list[str]:
    """The protocol's rows. A variant lacks one if it could embed none of that row's walks."""
    return list(dict.fromkeys(name for variant in study["variants"] for name in variant["rank1"]))


def study_text(study: dict[str, Any]) -> str:
    names, lines = _row_names(study), []
    for variant in study["variants"]:
        cells = {name: "{mean:.1f} ± {deviation:.1f}".format(**rank1) for name, rank1 in variant["rank1"].items()}
        scores = [cells.get(name, "") for name in names]
        lines.append([variant["name"], f"{variant['parameters']:,}", *scores, variant["published"] or ""])
    header = ["", "parameters", *names, study["published_on"]]
    return "\n".join([printable(study["title"]), printable(study["method"]), "", table(header, lines)])
