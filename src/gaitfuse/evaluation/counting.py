"""An evaluation's plain statement of how it counted strangers and dropped walks."""

import numpy as np

from gaitfuse.evaluation.results import ProtocolResult


def describe_counting(result: ProtocolResult, embedded: int, unscored: int, dropped: int) -> dict[str, str]:
    """`embedded` and `unscored` count test walks. `dropped` counts the sources that gave no walk on import."""
    return {
        "strangers": _describe_strangers(result),
        "dropped walks": _describe_dropped(result, embedded, unscored, dropped),
    }


def _describe_strangers(result: ProtocolResult) -> str:
    rows = result.rows.values()
    statement = (
        "For FPIR, each probe also searches as a stranger, with its own person taken out of the gallery. FAR is over "
        "the probe and gallery pairs of different people. Each row's thresholds are set on its own walks."
    )
    if misses := sum(int((row.counted & (row.ranks.first_match == 0)).sum()) for row in rows):
        statement += f" In {misses:,} searches of one view the probe's person is absent, which is a miss for rank-k."
    if absent := sum(int((~row.counted).sum()) for row in rows if not row.views):
        statement += f" In {absent:,} searches the probe's person is not in the gallery, and counts only as a stranger."
    return statement


def _describe_dropped(result: ProtocolResult, embedded: int, unscored: int, dropped: int) -> str:
    used = np.unique(np.concatenate([walks for row in result.rows.values() for walks in (row.probes, row.gallery)]))
    counts = {
        "sources of the whole data set that gave no walk": dropped,
        "test walks that lack a modality or a label": unscored,
        "test walks that no row uses": embedded - len(used),
    }
    statement = f"{len(used):,} walks are scored, whatever their quality."
    if omitted := [f"{kind} ({count:,})" for kind, count in counts.items() if count]:
        return f"{statement} Left out, and not counted as misses: {'; '.join(omitted)}."
    return f"{statement} None was dropped."
