"""Finding, without labels, which cameras saw the same people, and which of their walks show one person.

Vectors here are of unit length, after the subtraction of their camera's mean. Embeddings are as the model gave them.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gaitfuse.scoring.distance import distances

MIN_WALKS = 8
_MIN_PEOPLE = 6.5  # by `_effective_people`
_ONE_PERSON_SHARE, _MAX_COMPARED = 0.8, 100  # of strangers' distance; walks
_SAME_PERSON_COSINE, _MAX_NEIGHBOURS = 0.55, 5
_MAX_SIMILARITIES, _MAX_LINKS = 400_000_000, 2000


def has_enough_people(vectors: np.ndarray) -> bool:
    return len(vectors) >= MIN_WALKS and _effective_people(vectors) >= _MIN_PEOPLE


def _effective_people(vectors: np.ndarray) -> float:
    """The number of directions in which the walks vary (their participation ratio). n people give about n."""
    cosines, count = vectors @ vectors.T, len(vectors)
    np.fill_diagonal(cosines, 0)
    overlap = float(np.vdot(cosines, cosines))
    return count * (count - 1) / overlap if overlap else 0.0


def could_be_one_person(embeddings: np.ndarray, stranger_distance: float) -> bool:
    """Centring hides it: one person's coats, bags and paces then look like so many people, on every camera alike."""
    sample = embeddings[:: len(embeddings) // _MAX_COMPARED + 1]
    apart = distances(sample, sample)[np.triu_indices(len(sample), 1)]
    return bool(np.median(apart) < _ONE_PERSON_SHARE * stranger_distance)


class Link(NamedTuple):
    """How well each walk's best match on another camera fits, on average."""

    cosine: float
    deviations: float
    """The same, in standard deviations of all the cosines. With few people, no match stands out."""
    lead: float
    """The log ratio of the next person's distance to the best match's. With different people, it is small."""

    def reaches(self, least: "Link") -> bool:
        return all(own >= limit for own, limit in zip(self, least, strict=True))


CLEAR_LINK = Link(cosine=0.4, deviations=2.12, lead=0.1)
LIKELY_LINK = Link(cosine=0.4, deviations=1.8, lead=0.07)
"""Enough to add a camera to others that have a clear link."""
CROWD_LINK = CLEAR_LINK._replace(deviations=2.5)
"""Out of one person's reach, and so needed where a camera's walks are near enough to be one person's."""


def find_alike(vectors: np.ndarray) -> np.ndarray:
    """(N, N): whether two walks of one camera seem to show one person."""
    return vectors @ vectors.T > _SAME_PERSON_COSINE


def measure_link(one: np.ndarray, other: np.ndarray, one_alike: np.ndarray, other_alike: np.ndarray) -> Link:
    cosines, best, leads = one @ other.T, [], []
    for rows, alike in ((cosines, other_alike), (np.ascontiguousarray(cosines.T), one_alike)):
        nearest, next_person = rows.max(1), np.where(alike[rows.argmax(1)], np.float32(-1), rows).max(1)
        best.append(nearest.mean())
        leads.append(np.log(np.maximum(1 - next_person, 1e-6) / np.maximum(1 - nearest, 1e-6)).mean() / 2)
    cosine = float(np.mean(best))
    return Link(cosine, cosine / max(float(cosines.std()), 1e-6), float(np.mean(leads)))


def camera_pairs(sizes: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Every two cameras, or where that is too much work, each with those that follow it in a ring."""
    count, similarities, links = len(sizes), 0, 0
    for step in range(1, count // 2 + 1):
        for one in range(step if 2 * step == count else count):
            other = (one + step) % count
            similarities, links = similarities + sizes[one] * sizes[other], links + 1
            yield one, other
        if similarities > _MAX_SIMILARITIES or links > _MAX_LINKS:
            return


class Repeats(NamedTuple):
    """The walks of one camera that seem to show one person."""

    first: np.ndarray
    second: np.ndarray
    walks_a_person: int


def find_repeats(vectors: np.ndarray) -> Repeats:
    cosines = vectors @ vectors.T
    alike = cosines > _SAME_PERSON_COSINE
    first, second = mutual_neighbours(cosines, _MAX_NEIGHBOURS, _MAX_NEIGHBOURS)
    kept = (first < second) & alike[first, second]
    return Repeats(first[kept], second[kept], int(np.clip(np.median(alike.sum(1)), 1, _MAX_NEIGHBOURS)))


def mutual_neighbours(cosines: np.ndarray, row_count: int, column_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The (rows, columns) where a column is among a row's `column_count` nearest, and the reverse."""
    row_limits = np.partition(cosines, -column_count, 1)[:, -column_count]
    column_limits = np.partition(cosines, -row_count, 0)[-row_count]
    rows, columns = np.nonzero(cosines >= row_limits[:, None])
    mutual = cosines[rows, columns] >= column_limits[columns]
    return rows[mutual], columns[mutual]
