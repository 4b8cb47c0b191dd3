"""A protocol applied to embeddings. All scores are in per cent."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gaitfuse.errors import GaitfuseError, format_list, get_choice, warn
from gaitfuse.evaluation.protocols import DISTRACTOR, PROTOCOLS, Protocol, Search
from gaitfuse.evaluation.ranking import Ranks, rank
from gaitfuse.files import natural_order
from gaitfuse.scoring.distance import check_embeddings

Labels = Sequence[str] | np.ndarray
RANKS = (1, 5, 10, 20)
_RESAMPLES = 1000


@dataclass(frozen=True)
class Outcome:
    """One search, trial by trial. A trial is one probe against one of the gallery's groups."""

    probes: np.ndarray
    """Rows of the embeddings; `people` and `probe_views` go with them."""
    people: np.ndarray
    probe_views: np.ndarray
    views: list[str]
    """The groups' names, or none for a pooled gallery."""
    gallery_size: int
    counted: np.ndarray
    """(probes, groups)."""
    ranks: Ranks

    def _trials(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each metric's value in each trial, and the trials that count for it."""
        findable = self.counted & (self.ranks.first > 0)
        return {
            **{f"rank{k}": (findable & (self.ranks.first <= k), self.counted) for k in RANKS},
            "mAP": (self.ranks.average_precision, findable),
            "mINP": (self.ranks.inverse_negative_penalty, findable),
        }

    def _cells(self, values: np.ndarray, counted: np.ndarray, weights: np.ndarray | None = None) -> np.ma.MaskedArray:
        """(sample, probe view, group), masked where there is no trial. `weights` are (sample, person)."""
        _, person = np.unique(self.people, return_inverse=True)
        sums = np.zeros((person.max() + 1, max(len(self.views), 1), counted.shape[1], 2))
        np.add.at(sums, (person, self.probe_views), np.stack([values * counted, counted], -1))
        totals = sums.sum(0, keepdims=True) if weights is None else np.tensordot(weights, sums, 1)
        cells = 100 * np.ma.divide(totals[..., 0], totals[..., 1])
        return cells.round(2) if self.views else cells  # as the field's tables do

    def scores(self) -> dict[str, float]:
        scores = {name: float(self._cells(*trials).mean(2).mean()) for name, trials in self._trials().items()}
        return scores if np.isnan(self.ranks.equal_error_rate) else scores | {"EER": 100 * self.ranks.equal_error_rate}

    def intervals(self) -> dict[str, tuple[float, float]]:
        """95%, from resampling the probes' people against the same gallery."""
        count = len(np.unique(self.people))
        weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES).astype(float)
        samples = {name: self._cells(*trials, weights).mean(2).mean(1) for name, trials in self._trials().items()}
        return {
            name: tuple(np.percentile(sample.compressed(), (2.5, 97.5)).tolist()) for name, sample in samples.items()
        }

    def curve(self) -> list[float]:
        """The CMC curve: rank-1 to rank-20."""
        hits = ((self.ranks.first > 0) & (self.ranks.first <= k) for k in range(1, RANKS[-1] + 1))
        return [float(self._cells(hit, self.counted).mean(2).mean()) for hit in hits]

    def by_view(self) -> np.ma.MaskedArray:
        """Rank-1 as (probe view, gallery view)."""
        return self._cells(*self._trials()["rank1"])[0]


@dataclass
class Scoring:
    protocol: str
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    """What the protocol wants and the data lacks."""

    def scores(self) -> dict[str, dict[str, float]]:
        table = {name: outcome.scores() for name, outcome in self.outcomes.items()}
        protocol = PROTOCOLS[self.protocol]
        if protocol.mean and len(table) == len(protocol.searches):
            shared = [metric for metric in next(iter(table.values())) if all(metric in row for row in table.values())]
            table["mean"] = {metric: float(np.mean([row[metric] for row in table.values()])) for metric in shared}
        return table


def score(
    embeddings: np.ndarray,
    people: Labels,
    conditions: Labels,
    views: Labels,
    protocol: str,
    probe: Labels | None = None,
) -> dict[str, dict[str, float]]:
    """`{condition: {metric: per cent}}` for embeddings of (walks, parts, dim).

    `probe` is a boolean mask, for protocols that list their probes. Of equal distances, the earlier walk ranks first.
    """
    scoring = apply_protocol(embeddings, people, conditions, views, protocol, probe)
    for gap in scoring.gaps:
        warn(gap)
    return scoring.scores()


def check_applicable(people: Labels, conditions: Labels, views: Labels, name: str, probe: Labels | None) -> "_Walks":
    protocol = get_choice(PROTOCOLS, name, "protocol")
    if probe is not None and not np.isin(probe, (0, 1)).all():
        raise GaitfuseError("probe must be a boolean mask with an entry for each walk")
    if probe is None and protocol.roles == "listed":
        raise GaitfuseError(f"protocol {name} needs its list of probes; import with `split`, or pass probe")
    listed = None if probe is None or protocol.roles == "by condition" else np.asarray(probe, bool)
    walks = _Walks(protocol, people, conditions, views, listed)
    if not any(all(map(len, walks.sides(search))) for search in protocol.searches):
        found = format_list(map(repr, walks.condition_names), 8)
        raise GaitfuseError(f"protocol {name} finds no probes with a gallery; the data's conditions are {found}")
    return walks


def apply_protocol(
    embeddings: np.ndarray, people: Labels, conditions: Labels, views: Labels, name: str, probe: Labels | None = None
) -> Scoring:
    embeddings = check_embeddings(embeddings)
    flags = {} if probe is None else {"probe flags": probe}
    for label, values in {"people": people, "conditions": conditions, "views": views, **flags}.items():
        if (count := 0 if values is None else len(values)) != len(embeddings):
            raise GaitfuseError(f"there are {len(embeddings)} embeddings and {count} {label}")
    walks, scoring = check_applicable(people, conditions, views, name, probe), Scoring(name)
    for search in PROTOCOLS[name].searches:
        if not search.optional or DISTRACTOR in walks.condition_names:
            _run(search, embeddings, walks, scoring)
    if not scoring.outcomes:
        raise GaitfuseError(f"protocol {name} finds nothing to score: {scoring.gaps[0]}")
    return scoring


class _Walks:
    """Labels as numbers."""

    def __init__(
        self, protocol: Protocol, people: Labels, conditions: Labels, views: Labels, listed: np.ndarray | None
    ) -> None:
        self.people = np.unique(np.asarray(people, str), return_inverse=True)[1]
        names, self._conditions = np.unique(np.asarray(conditions, str), return_inverse=True)
        self.condition_names: list[str] = names.tolist()
        names, views = np.unique(np.asarray(views, str), return_inverse=True)
        cameras = [re.findall(protocol.view, name)[0] for name in names.tolist()]
        self.view_names = sorted(set(cameras), key=natural_order)
        numbers = {name: number for number, name in enumerate(self.view_names)}
        self.views = np.array([numbers[camera] for camera in cameras], np.int64)[views]
        self.sessions = self.views if protocol.hide_own_camera else np.arange(len(self.people))
        self._listed = listed

    def sides(self, search: Search) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the probes and of the gallery."""
        return self._matching(search.probes, probes=True), self._matching(search.gallery, probes=False)

    def _matching(self, pattern: str, *, probes: bool) -> np.ndarray:
        fits = np.array([bool(re.fullmatch(pattern, name, re.S)) for name in self.condition_names], bool)
        return np.flatnonzero(fits[self._conditions] & (True if self._listed is None else self._listed == probes))


def _run(search: Search, embeddings: np.ndarray, walks: _Walks, scoring: Scoring) -> None:
    probes, gallery = walks.sides(search)
    if not len(probes) or not len(gallery):
        scoring.gaps.append(f"{search.name} is left out: it has no {'gallery' if len(probes) else 'probe'} walks")
        return
    views = [] if search.views == "pooled" else walks.view_names
    groups = [gallery[walks.views[gallery] == view] for view in range(len(views))] or [gallery]
    probe_views = walks.views[probes] if views else np.zeros(len(probes), np.int64)
    wanted = np.eye(len(groups), dtype=bool) != (search.views == "different")  # (probe view, group)
    searched = (wanted & [len(group) > 0 for group in groups])[probe_views]
    ranks = rank(embeddings, probes, groups, searched, walks.people, walks.sessions)
    counted = searched if views else ranks.first > 0
    if not ranks.first.any():
        place = {"pooled": "", "same": " from the same view", "different": " from another view"}[search.views]
        scoring.gaps.append(f"{search.name} is left out: no probe's person is in the gallery{place}")
        return
    outcome = Outcome(probes, walks.people[probes], probe_views, views, len(gallery), counted, ranks)
    scoring.outcomes[search.name] = outcome
    if views and (empty := (wanted & np.ma.getmaskarray(outcome.by_view())).sum()):
        scoring.gaps.append(f"{search.name}: {empty} of {wanted.sum()} pairs of views have no walks and are left out")
    if not views and not counted.all():
        scoring.gaps.append(
            f"{search.name}: {(~counted).sum()} probes are left out, whose people are not in the gallery"
        )
