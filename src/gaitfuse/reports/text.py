"""Plain-text tables."""

from collections.abc import Iterable, Sequence

from gaitfuse.errors import printable


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """The first column is aligned left, and the others right."""
    lines = [
        [printable(f"{cell:.1f}" if isinstance(cell, float) else str(cell)) for cell in row] for row in (header, *rows)
    ]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in lines)
