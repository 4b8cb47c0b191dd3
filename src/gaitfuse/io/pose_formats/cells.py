"""Numbers in a table's cells, as programs and spreadsheets in any locale write them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gaitfuse.errors import GaitfuseError

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "--", "?"}
_BOOLEANS = {"true": 1.0, "false": 0.0}  # for a column such as `visible`
_GROUPED_BY_COMMAS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_GROUPED_BY_POINTS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?")
_WITH_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_TYPOGRAPHY = str.maketrans("−", "-", " '\u2019\u00a0\u202f")


class NumberFormat:
    """One table's decimal mark, found from its coordinates."""

    def __init__(self, coordinates: list[Sequence[str]], source: Path) -> None:
        self._source = source
        with_comma = [
            cell.strip() for column in coordinates if "," in "".join(column) for cell in column if "," in cell
        ]
        self._decimal_comma = not all(map(_GROUPED_BY_COMMAS.fullmatch, with_comma))
        if with_comma and not self._decimal_comma and not any("." in "".join(column) for column in coordinates):
            # Each comma has three digits after it. Only a number of 1,000 or more can have a separator of thousands.
            self._decimal_comma = any(cell.index(",") > 2 for cell in with_comma)
            if not self._decimal_comma:
                raise GaitfuseError(
                    f"{source}: {with_comma[0]} may have a decimal comma or a separator of thousands; "
                    "save the table with decimal points"
                )

    def parse(self, cells: Sequence[str], column: str) -> np.ndarray:
        """NaN for an empty cell."""
        if not self._decimal_comma:
            try:
                return np.array(cells, np.float32)
            except ValueError:
                pass
        return np.array([self._parse_cell(cell, column) for cell in cells], np.float32)

    def standardise(self, cells: Sequence[str]) -> list[str]:
        """Cells with their numbers as Python writes them, and their text unchanged."""
        standard = {cell: self._standard(cell.strip()) for cell in set(cells)}
        return [standard[cell] for cell in cells]

    def _standard(self, cell: str) -> str:
        if not self._decimal_comma:
            return cell.replace(",", "") if _GROUPED_BY_COMMAS.fullmatch(cell) else cell
        if _GROUPED_BY_POINTS.fullmatch(cell) or _WITH_DECIMAL_COMMA.fullmatch(cell):
            return cell.replace(".", "").replace(",", ".")
        return cell

    def _parse_cell(self, cell: str, column: str) -> float:
        text = cell.strip().translate(_TYPOGRAPHY).lower()
        if text in _MISSING:
            return np.nan
        if text in _BOOLEANS:
            return _BOOLEANS[text]
        try:
            return float(self._standard(text.removesuffix("%"))) / (100 if text.endswith("%") else 1)
        except ValueError:
            raise GaitfuseError(f"{self._source}: {cell[:40]!r} in the column {column} is not a number") from None
