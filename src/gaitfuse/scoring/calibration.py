"""Fitting thresholds to enrolled people, who take turns to play strangers to the rest."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gaitfuse.progress import with_progress
from gaitfuse.scoring.adaptation import SiteStatistics, build_adaptation
from gaitfuse.scoring.distance import distances
from gaitfuse.scoring.index import Index
from gaitfuse.scoring.rates import Rate, measure_rate
from gaitfuse.scoring.scorer import Comparison, Rules, Scorer
from gaitfuse.scoring.thresholds import Evidence, Situation, StrangerModel, Thresholds

MIN_PEOPLE = 3
MIN_PEOPLE_TO_FIT, MIN_PEOPLE_TO_LOOSEN = 5, 10
ADAPTED_CENTRE = 0.35  # log √2: unit vectors at right angles
_FITTED_RATES = 0.03, 0.06, 0.12
_FOLDS = 5
_MAX_PEOPLE, _MAX_WALKS, _MAX_CAMERAS = 150, 12, 6
_RECOGNITION_ROUNDS = 3


@dataclass(frozen=True)
class Calibration:
    """Each rate is measured on people who were left out of the fit."""

    threshold: float
    """A typical one: each walk's own depends on the runner-up. 0 where the model still has none."""
    people: int
    probes: int
    false_names: float
    """The share of strangers that the thresholds aim to name."""
    strangers_named: float
    recognised: float | None
    misnamed: float | None
    """These three are per cent. The last two are None unless someone has two walks."""
    rates: dict[str, Rate | None]
    """The same three, with their counts and intervals."""
    note: str
    """What changed, or why nothing did."""


@dataclass(frozen=True)
class _Enrolled:
    """The walks of a gallery, from which smaller galleries are made."""

    index: Index
    statistics: SiteStatistics | None

    def compare(self, probes: np.ndarray, enrolled: np.ndarray, rules: Rules, *, adapt: bool = True) -> Comparison:
        source, index, adaptation = self.index, self.index.subset(enrolled), None
        if adapt and self.statistics:
            adaptation = build_adaptation(self.statistics, index.embeddings, index.people, index.domains)
        domains = [source.domains[row] for row in probes]
        return Scorer(index, rules, adaptation).compare(source.embeddings[probes], domains)

    def folds(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows of some of the people, and of the rest."""
        fold = np.unique(self.index.people[rows], return_inverse=True)[1] % _FOLDS
        return ((rows[fold == number], rows[fold != number]) for number in np.unique(fold) if (fold != number).any())


def calibrate(
    index: Index, statistics: SiteStatistics | None, rules: Rules, false_names: float
) -> tuple[dict[str, StrangerModel], Calibration]:
    """The thresholds that should replace some of `rules`, and the error rates of this way of fitting them."""
    enrolled, rows = _Enrolled(index, statistics), np.arange(len(index.people))
    strangers, known, thresholds = list[tuple[bool, int]](), list[tuple[bool, bool, int]](), list[float]()
    folds = list(enrolled.folds(rows))
    for left_out, rest in with_progress(folds, "calibrating", len(folds)):
        fitted = rules.updated(_fit(enrolled, rest, rules))
        comparison = enrolled.compare(left_out, rest, fitted)
        strangers += zip(comparison.answers(false_names) >= 0, index.people[left_out], strict=True)
        thresholds += np.nan_to_num(comparison.thresholds(false_names)).tolist()
        for probes in _spare_walks(index, left_out):
            comparison = enrolled.compare(probes, np.setdiff1d(rows, probes), fitted)
            for answer, person in zip(comparison.answers(false_names), index.people[probes], strict=True):
                is_right = answer >= 0 and comparison.names[answer] == index.names[person]
                known.append((is_right, answer >= 0 and not is_right, person))
    named, stranger_people = np.array(strangers).T
    right, wrong, known_people = np.array(known, int).reshape(-1, 3).T
    rates = {
        "strangers_named": measure_rate(named, stranger_people),
        "recognised": measure_rate(right, known_people),
        "misnamed": measure_rate(wrong, known_people),
    }
    recognised, misnamed = (100 * float(each.mean()) if known else None for each in (right, wrong))
    models = _fit(enrolled, rows, rules)
    return models, Calibration(
        float(np.median(thresholds)),
        len(index.names),
        len(rows),
        false_names,
        100 * float(named.mean()),
        recognised,
        misnamed,
        rates,
        _describe(models, len(index.names), rules),
    )


def fit_spread(evidence: Sequence[Evidence], centre: float) -> float:
    """The spread at which the share of these strangers that is named is the one asked for.

    It is the mean for three shares, since the smallest alone rests on one or two look-alikes.
    """
    spreads = (
        np.quantile(np.concatenate([each.spread_to_refuse(centre, rate) for each in evidence]), 1 - rate)
        for rate in _FITTED_RATES
    )
    return max(float(sum(spreads)) / len(_FITTED_RATES), 0.0)


def _fit(enrolled: _Enrolled, rows: np.ndarray, rules: Rules) -> dict[str, StrangerModel]:
    models = {}
    for situation, (evidence, people) in _stranger_evidence(enrolled, rows).items():
        current = rules.thresholds.strangers.get(situation.key)
        if len(people) < (MIN_PEOPLE if current else MIN_PEOPLE_TO_FIT):
            continue
        if current is None or len(people) >= MIN_PEOPLE_TO_LOOSEN:
            centre = _typical_log_distance(enrolled.index, rows, situation)
            # New strangers come nearer than the enrolled foretell, and the more so the fewer those are.
            spread = fit_spread(evidence, centre) * (1.1 + 2.5 / len(people))
            models[situation.key] = StrangerModel(centre=centre, spread=spread)
        elif (spread := fit_spread(evidence, current.centre)) > current.spread:
            models[situation.key] = StrangerModel(centre=current.centre, spread=spread)
    return models


def _stranger_evidence(enrolled: _Enrolled, rows: np.ndarray) -> Mapping[Situation, tuple[list[Evidence], set[int]]]:
    """For each situation that the gallery can show, its evidence and the people who were strangers in it."""
    index, found = enrolled.index, defaultdict[Situation, tuple[list[Evidence], set[int]]](lambda: ([], set()))
    cameras = np.array([domain.camera for domain in index.domains])
    names, counts = np.unique(cameras[rows], return_counts=True)
    rules = Rules(Thresholds())  # none, so that no missing threshold keeps walks from being adapted
    for strangers, rest in enrolled.folds(rows):
        # One camera at a time, since a stranger's nearest walk would otherwise seldom be from another camera.
        galleries = (rest[cameras[rest] == name] for name in names[np.argsort(-counts)[:_MAX_CAMERAS]])
        comparisons = [enrolled.compare(strangers, own, rules, adapt=False) for own in galleries if len(own)]
        if enrolled.statistics:
            comparisons.append(enrolled.compare(strangers, rest, rules))
        for probes, evidence in (each for comparison in comparisons for each in comparison.evidence):
            has_cohort = evidence.situation.cohort == "same camera"
            for each in (evidence, evidence.without_cohort()) if has_cohort else (evidence,):
                found[each.situation][0].append(each)
                found[each.situation][1].update(index.people[strangers[probes]].tolist())
    return found


def _typical_log_distance(index: Index, rows: np.ndarray, situation: Situation) -> float:
    if situation.adapted:
        return ADAPTED_CENTRE
    probes, enrolled = (
        [row for row in rows if index.domains[row].kind == kind]
        for kind in (situation.probe_kind, situation.enrolled_kind)
    )
    return median_log_distance(
        index.embeddings[probes], index.people[probes], index.embeddings[enrolled], index.people[enrolled]
    )


def median_log_distance(a: np.ndarray, a_people: np.ndarray, b: np.ndarray, b_people: np.ndarray) -> float:
    """Between the walks of different people."""
    return float(np.log(max(np.median(distances(a, b)[a_people[:, None] != b_people]), 1e-12)))


def sample_index(index: Index) -> Index:
    """A copy of a small gallery, or part of a large one: thresholds allow for more people and walks than in the fit."""
    rng = np.random.default_rng(0)
    people = rng.permutation(len(index.names))[:_MAX_PEOPLE]
    rows = [row for each in people for row in rng.permutation(np.flatnonzero(index.people == each))[:_MAX_WALKS]]
    return index.subset(np.sort(np.array(rows, np.int64)))


def _spare_walks(index: Index, rows: np.ndarray) -> Iterator[np.ndarray]:
    """A few times, one walk of each person who has another."""
    groups = [rows[index.people[rows] == person] for person in np.unique(index.people[rows])]
    for position in range(_RECOGNITION_ROUNDS):
        if spare := [own[position] for own in groups if len(own) > max(position, 1)]:
            yield np.array(spare)


def _describe(models: Mapping[str, StrangerModel], people: int, rules: Rules) -> str:
    if not rules.thresholds.strangers:
        if models:
            return "The thresholds are fitted to these people, with a margin."
        return f"A threshold needs {MIN_PEOPLE_TO_FIT} people whose walks are of one kind, so none was fitted."
    if people >= MIN_PEOPLE_TO_LOOSEN:
        return "The thresholds are fitted to these people, with a margin, wherever enough of them show the case."
    change = "were tightened where these people are alike" if models else "are kept"
    return f"The model's own thresholds {change}: loosening them takes {MIN_PEOPLE_TO_LOOSEN} people, not {people}."
