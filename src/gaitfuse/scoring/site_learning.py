"""Learning a site's statistics from unlabelled walks, and holding back where they cannot be trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gaitfuse.errors import format_list
from gaitfuse.names import name_key
from gaitfuse.progress import with_progress
from gaitfuse.scoring.adaptation import (
    TOTAL_SHARE,
    Adaptation,
    SiteStatistics,
    build_adaptation,
    compress,
    group_rows,
    principal_axes,
    unit,
    whitening_gains,
)
from gaitfuse.scoring.camera_links import (
    CLEAR_LINK,
    CROWD_LINK,
    LIKELY_LINK,
    Link,
    camera_pairs,
    could_be_one_person,
    find_alike,
    find_repeats,
    has_enough_people,
    measure_link,
    mutual_neighbours,
)
from gaitfuse.scoring.domain import Domain
from gaitfuse.scoring.thresholds import Thresholds

WHAT_TO_FILM = "film the same dozen or more people on each camera, a few passes each, and give the cameras together"
_NO_NAME, _TOO_FEW = "it has no name", "it saw too few people"
_UNLINKED = "no other camera clearly saw the same people, or they were too few"
_ROUNDS = 8
_REPEATS_WEIGHT = 0.5  # of the pairs within cameras, against those across them
_MAX_WALKS = 3000  # of one camera, for pairing
_MAX_BASIS_WALKS = 2000
_SIMILARITIES_A_ROUND = 30_000_000


@dataclass(frozen=True)
class Lesson:
    statistics: SiteStatistics
    held_back: dict[Domain, str]
    """Why nothing was learnt of these."""


def learn_site(
    embeddings: np.ndarray,
    domains: Sequence[Domain],
    is_new: np.ndarray | None = None,
    witnesses: Mapping[Domain, np.ndarray] | None = None,
    thresholds: Thresholds | None = None,
) -> Lesson:
    """The statistics of every camera that saw enough people whom another camera also saw.

    Args:
        embeddings: (N, parts, dim).
        domains: Each walk's camera and kind.
        is_new: False for walks that earlier statistics count already. They still serve as partners.
        witnesses: Enrolled embeddings by camera. They can vouch for a camera, and enter no statistic.
        thresholds: The model's, which tell one person's walks from a crowd's.
    """
    is_new = np.ones(len(embeddings), bool) if is_new is None else is_new
    rng, groups = np.random.default_rng(0), group_rows(domains)
    held_back = {domain: _NO_NAME for domain in groups if not domain.camera}
    samples = {domain: _sample(rows, _MAX_WALKS, rng) for domain, rows in groups.items() if domain.camera}
    vectors, needed = {}, {}
    for domain, rows in samples.items():
        if has_enough_people(centred := _centred(embeddings[rows])):
            vectors[domain] = centred
            is_close = thresholds and could_be_one_person(embeddings[rows], thresholds.stranger_distance(domain.kind))
            needed[domain] = CROWD_LINK if is_close else CLEAR_LINK
        else:
            held_back[domain] = _TOO_FEW
    links = _find_links(vectors, needed)
    learnt = {domain for link in links for domain in link}
    for domain in vectors.keys() - learnt:
        others = (_centred(each[-_MAX_WALKS:]) for other, each in (witnesses or {}).items() if other != domain)
        own, alike = vectors[domain], find_alike(vectors[domain])
        if any(measure_link(own, other, alike, find_alike(other)).reaches(needed[domain]) for other in others):
            learnt.add(domain)
        else:
            held_back[domain] = _UNLINKED
    new_rows = {domain: rows[is_new[rows]] for domain, rows in groups.items() if domain in learnt}
    counts = {domain: len(rows) for domain, rows in new_rows.items() if len(rows)}
    sums = {domain: unit(embeddings[new_rows[domain]]).sum(0) for domain in counts}
    scatter = total = np.empty((0, np.prod(embeddings.shape[1:])), np.float32)
    fresh, paired = {domain: is_new[rows] for domain, rows in samples.items()}, 0
    if links and counts:
        linked = sorted({domain for link in links for domain in link})
        scatter, paired = _learn_scatter({domain: vectors[domain] for domain in linked}, links, fresh, rng)
    if counts:
        total = _learn_total([vectors[domain][fresh[domain]] for domain in counts], sum(counts.values()), rng)
    return Lesson(SiteStatistics(counts, sums, scatter, paired, total), dict(sorted(held_back.items())))


def _sample(rows: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= limit else rng.choice(rows, limit, replace=False)


def _centred(embeddings: np.ndarray) -> np.ndarray:
    vectors = unit(embeddings)
    return unit(vectors - vectors.mean(0))


def _learn_total(vectors: Sequence[np.ndarray], count: int, rng: np.random.Generator) -> np.ndarray:
    """The scatter of `count` walks, from a sample of them."""
    rows = np.concatenate([_sample(own, max(_MAX_BASIS_WALKS // len(vectors), 2), rng) for own in vectors])
    return compress(rows) * (count / max(len(rows), 1)) ** 0.5


def _find_links(vectors: Mapping[Domain, np.ndarray], needed: Mapping[Domain, Link]) -> list[tuple[Domain, Domain]]:
    """The pairs of cameras that saw the same people. Front and side may show it only through a camera between."""
    from scipy.sparse.csgraph import connected_components  # slow to import, and identifying does not need it

    domains, arrays = list(vectors), list(vectors.values())
    pairs = list(camera_pairs([len(array) for array in arrays]))
    if not pairs:
        return []
    alike = [find_alike(array) for array in arrays]
    likely, clear = np.zeros((len(domains), len(domains)), bool), []
    for one, other in with_progress(pairs, "comparing cameras", len(pairs)):
        link = measure_link(arrays[one], arrays[other], alike[one], alike[other])
        likely[one, other] = link.reaches(LIKELY_LINK)
        if link.reaches(needed[domains[one]]) and link.reaches(needed[domains[other]]):
            clear.append(one)
    site = connected_components(likely, directed=False)[1]
    trusted = set(site[clear])
    return [(domains[one], domains[other]) for one, other in pairs if site[one] == site[other] and site[one] in trusted]


def _learn_scatter(
    vectors: Mapping[Domain, np.ndarray],
    links: list[tuple[Domain, Domain]],
    is_new: Mapping[Domain, np.ndarray],
    rng: np.random.Generator,
) -> tuple[np.ndarray, int]:
    """Take mutual nearest neighbours for one person, whiten by their differences, and pair again."""
    each = max(_MAX_BASIS_WALKS // len(vectors), 2)
    basis = principal_axes(np.concatenate([_sample(own, each, rng) for own in vectors.values()]))[1]
    reduced = {domain: own @ basis.T for domain, own in vectors.items()}
    repeats = {domain: find_repeats(own) for domain, own in vectors.items()}
    differences = np.concatenate(
        [reduced[each][own.first] - reduced[each][own.second] for each, own in repeats.items()]
    )
    within = _REPEATS_WEIGHT * _scatter(differences) / max(len(differences), 1)
    total, whitening = sum(map(_scatter, reduced.values())), np.eye(len(basis), dtype=np.float32)
    for number in with_progress(range(_ROUNDS), "adapting", _ROUNDS):
        whitened = {domain: unit(own @ whitening) for domain, own in reduced.items()}
        paired = {domain: np.zeros(len(own), bool) for domain, own in reduced.items()}
        across, pairs, is_last = np.zeros_like(whitening), 0, number == _ROUNDS - 1
        for one, other in _affordable(links, reduced, rng):
            cosines = whitened[one] @ whitened[other].T
            first, second = mutual_neighbours(cosines, repeats[one].walks_a_person, repeats[other].walks_a_person)
            across += _scatter(reduced[one][first] - reduced[other][second])
            pairs += len(first)
            paired[one][first] = paired[other][second] = True
        count = sum(int((own & is_new[domain] if is_last else own).sum()) for domain, own in paired.items())
        # A difference of two walks has twice the covariance of one.
        covariance = (across / pairs + within) / (2 + 2 * _REPEATS_WEIGHT)
        variances, axes = np.linalg.eigh(covariance + TOTAL_SHARE * np.trace(covariance) / np.trace(total) * total)
        whitening = axes * whitening_gains(variances, count, basis.shape[1])
    variances, axes = np.linalg.eigh(covariance)
    return ((axes * np.sqrt(count * np.maximum(variances, 0))).T @ basis).astype(np.float32), count


def _scatter(rows: np.ndarray) -> np.ndarray:
    return rows.T @ rows


def _affordable(
    links: list[tuple[Domain, Domain]], vectors: Mapping[Domain, np.ndarray], rng: np.random.Generator
) -> list[tuple[Domain, Domain]]:
    """All the links, or at a large site a random few."""
    shuffled = [links[position] for position in rng.permutation(len(links))]
    costs = np.cumsum([len(vectors[one]) * len(vectors[other]) for one, other in shuffled])
    return shuffled[: np.searchsorted(costs, _SIMILARITIES_A_ROUND) + 1]


def describe_held_back(held_back: Mapping[Domain, str]) -> str:
    return format_list(f"{domain.camera or 'a camera'} ({reason})" for domain, reason in held_back.items())


@dataclass(frozen=True)
class FittedAdaptation:
    """An adaptation without a gallery, for scoring a data set."""

    adaptation: Adaptation | None
    """None where every camera was held back."""
    summary: str

    def apply(self, embeddings: np.ndarray, cameras: Sequence[str]) -> np.ndarray:
        """Embeddings for `distances`. They are unchanged where nothing was learnt."""
        return embeddings if self.adaptation is None else self.adaptation.transform(embeddings, _domains(cameras))


def fit_adaptation(embeddings: np.ndarray, cameras: Sequence[str]) -> FittedAdaptation:
    """Learn as a gallery does, from (N, parts, dim) and each walk's camera. It reads no person's label."""
    lesson = learn_site(embeddings, _domains(cameras))
    counts, held_back = lesson.statistics.counts, describe_held_back(lesson.held_back)
    adaptation = build_adaptation(lesson.statistics, embeddings[:0], np.empty(0, np.int64), [])
    summary = f"learnt {len(counts)} cameras from {sum(counts.values()):,} walks" if adaptation else "learnt nothing"
    return FittedAdaptation(adaptation, summary + (f"; held back: {held_back}" if held_back else ""))


def _domains(cameras: Sequence[str]) -> list[Domain]:
    by_name = {camera: Domain(name_key(str(camera)), "") for camera in set(cameras)}
    return [by_name[camera] for camera in cameras]
