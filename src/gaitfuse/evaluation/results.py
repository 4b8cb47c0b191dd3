"""A protocol's results: each row's metrics and their intervals, in per cent."""

from dataclasses import dataclass

import numpy as np

from gaitfuse.evaluation.intervals import clustered_interval
from gaitfuse.evaluation.open_set import Searches
from gaitfuse.evaluation.protocols import MEAN_ROW, Protocol
from gaitfuse.evaluation.ranking import Ranks
from gaitfuse.evaluation.selection import EncodedLabels
from gaitfuse.scoring.distance import Distance, check_distance

RANKS = (1, 5, 10, 20)
FALSE_ACCEPT_RATES = {"TAR@FAR=1%": 0.01, "TAR@FAR=0.1%": 0.001}
FALSE_POSITIVE_RATES = {"DIR@FPIR=10%": 0.1, "DIR@FPIR=3%": 0.03, "DIR@FPIR=1%": 0.01}
CLOSED_SET_METRICS = (*(f"rank{k}" for k in RANKS), "mAP", "mINP")
OPEN_SET_METRICS = ("EER", *FALSE_ACCEPT_RATES, *FALSE_POSITIVE_RATES)
_RESAMPLES = 1000


@dataclass(frozen=True)
class Scoring:
    """How a probe's distance to a gallery walk is found."""

    distance: Distance = "euclidean"
    rerank: bool = False

    def __post_init__(self) -> None:
        check_distance(self.distance)

    def label(self, adapt: str | None) -> str:
        """With the split that the embeddings were adapted on, if any."""
        return ", ".join([self.distance, *["re-ranked"] * self.rerank, *[f"adapted on {adapt}"] * bool(adapt)])


EUCLIDEAN = Scoring()


@dataclass(frozen=True)
class RowResult:
    """One row of a protocol, search by search. A search is one probe against one group of the gallery."""

    probes: np.ndarray
    """Indices of walks. `people` and `probe_views` have a number for each."""
    people: np.ndarray
    probe_views: np.ndarray
    views: list[str]
    """The groups' names. A pooled gallery has none."""
    gallery: np.ndarray
    """Indices of walks."""
    gallery_people: list[int]
    """How many people each group has. Each distractor counts as one."""
    counted: np.ndarray
    """(probes, groups): the searches that count towards rank-k."""
    ranks: Ranks

    def scores(self) -> dict[str, float]:
        """An open-set metric is left out where there are too few trials to measure it."""
        closed_set = {name: self.mean(*values) for name, values in self.search_values().items()}
        pairs, searches = self.ranks.pairs, self.searches()
        open_set = {
            "EER": pairs.equal_error_rate(),
            **{name: pairs.true_accept_rate(rate) for name, rate in FALSE_ACCEPT_RATES.items()},
            **{name: searches.identification_rate(rate) for name, rate in FALSE_POSITIVE_RATES.items()},
        }
        return closed_set | {name: 100 * rate for name, rate in open_set.items() if rate is not None}

    def intervals(self) -> dict[str, tuple[float, float]]:
        """95% intervals of the closed-set metrics, for other probes' people against the same gallery."""
        count = len(np.unique(self.people))
        weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES).astype(float)
        return {
            name: clustered_interval(self.mean(*values), self._mean(*values, weights).std(), count, len(self.probes))
            for name, values in self.search_values().items()
        }

    def cmc_curve(self) -> list[float]:
        """Rank-1 to rank-20."""
        return [self.mean(self._is_within(k), self.counted) for k in range(1, RANKS[-1] + 1)]

    def rank1_by_view(self) -> np.ma.MaskedArray:
        """(probe view, gallery view)."""
        return self._mean_by_view(self._is_within(1), self.counted)[0]

    def searches(self) -> Searches:
        ranks = self.ranks
        mated = np.where(ranks.first_match == 1, ranks.genuine_distance, np.inf)[ranks.first_match > 0]
        return Searches(mated, ranks.impostor_distance[np.isfinite(ranks.impostor_distance)])

    def _is_within(self, rank: int) -> np.ndarray:
        return (self.ranks.first_match > 0) & (self.ranks.first_match <= rank)

    def search_values(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each closed-set metric's value in each search, and the searches that count for it."""
        is_mated = self.ranks.first_match > 0
        return {
            **{f"rank{k}": (self._is_within(k), self.counted) for k in RANKS},
            "mAP": (self.ranks.average_precision, is_mated),
            "mINP": (self.ranks.inverse_negative_penalty, is_mated),
        }

    def mean(self, values: np.ndarray, counted: np.ndarray) -> float:
        return float(self._mean(values, counted)[0])

    def _mean(self, values: np.ndarray, counted: np.ndarray, weights: np.ndarray | None = None) -> np.ma.MaskedArray:
        """(sample,). Every pair of views weighs the same."""
        return self._mean_by_view(values, counted, weights).mean(2).mean(1)

    def _mean_by_view(
        self, values: np.ndarray, counted: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ma.MaskedArray:
        """(sample, probe view, group), masked where nothing counts. `weights` are (sample, person)."""
        _, person = np.unique(self.people, return_inverse=True)
        sums = np.zeros((person.max() + 1, max(len(self.views), 1), counted.shape[1], 2))
        np.add.at(sums, (person, self.probe_views), np.stack([values * counted, counted], -1))
        totals = sums.sum(0, keepdims=True) if weights is None else np.tensordot(weights, sums, 1)
        means = 100 * np.ma.divide(totals[..., 0], totals[..., 1])
        return means.round(2) if self.views else means  # the benchmarks round each pair of views


@dataclass(frozen=True)
class ProtocolResult:
    protocol: Protocol
    scoring: Scoring
    people: EncodedLabels
    """Of all the walks."""
    rows: dict[str, RowResult]
    is_complete: bool
    """No row was left out."""
    notes: list[str]
    """What the protocol needs and the data lacks."""

    def scores(self) -> dict[str, dict[str, float]]:
        table = {name: row.scores() for name, row in self.rows.items()}
        if self.protocol.mean and self.is_complete:
            rows = list(table.values())
            metrics = [metric for metric in rows[0] if all(metric in row for row in rows)]
            table[MEAN_ROW] = {metric: float(np.mean([row[metric] for row in rows])) for metric in metrics}
        return table
