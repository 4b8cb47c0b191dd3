"""Enrolled embeddings in memory, searched exactly."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gaitfuse.jit import jit
from gaitfuse.scoring.distance import distances_from
from gaitfuse.scoring.domain import Domain

CANDIDATES = 5


@dataclass(frozen=True)
class Neighbours:
    """Each probe's nearest people. The arrays are (probe, candidate), nearest first."""

    people: np.ndarray
    """Positions in `Index.names`."""
    distances: np.ndarray
    rows: np.ndarray
    """Of each person's nearest walk."""


class _Rows:
    """Embeddings and their owners, with room to grow."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._embeddings: np.ndarray = np.empty((0, *shape), np.float32)
        self._people: np.ndarray = np.empty(0, np.int64)
        self._count = 0

    def append(self, embedding: np.ndarray, person: int) -> int:
        row = self._count
        if row == len(self._people):
            self._embeddings, self._people = _grown(self._embeddings), _grown(self._people)
        self._embeddings[row], self._people[row] = embedding, person
        self._count += 1
        return row

    @property
    def embeddings(self) -> np.ndarray:
        return self._embeddings[: self._count]

    @property
    def people(self) -> np.ndarray:
        return self._people[: self._count]


def _grown(array: np.ndarray) -> np.ndarray:
    grown = np.empty((len(array) * 3 // 2 + 16, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


class Index:
    """A person's distance is that of their nearest walk, or less where the mean of their walks is nearer still.

    It is then the geometric mean of the two. A person has a mean for each kind of walk.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.names: list[str] = []
        self.domains: list[Domain] = []
        """Of each walk."""
        self.walk_counts: list[int] = []
        """Of each person."""
        self.domain_people: dict[Domain, set[int]] = {}
        self._positions: dict[str, int] = {}
        self._walks, self._means = _Rows(shape), _Rows(shape)
        self._kind_counts = Counter[tuple[int, str]]()
        self._kind_rows: dict[tuple[int, str], int] = {}  # of the only walk, and from the second on, of the mean

    @classmethod
    def build(cls, embeddings: np.ndarray, people: Sequence[str], domains: Sequence[Domain]) -> Self:
        index = cls(embeddings.shape[1:])
        for embedding, person, domain in zip(embeddings, people, domains, strict=True):
            index.append(embedding, person, domain)
        return index

    @property
    def embeddings(self) -> np.ndarray:
        return self._walks.embeddings

    @property
    def people(self) -> np.ndarray:
        """Each walk's person, as a position in `names`."""
        return self._walks.people

    @property
    def labels(self) -> list[str]:
        """Each walk's person, by name."""
        return [self.names[person] for person in self.people]

    def subset(self, rows: np.ndarray) -> "Index":
        names = [self.names[person] for person in self.people[rows]]
        return Index.build(self.embeddings[rows], names, [self.domains[row] for row in rows])

    def rows_of(self, name: str) -> np.ndarray:
        return np.flatnonzero(self.people == self._positions.get(name, -1))

    def append(self, embedding: np.ndarray, name: str, domain: Domain) -> None:
        person = self._positions.setdefault(name, len(self.names))
        if person == len(self.names):
            self.names.append(name)
            self.walk_counts.append(0)
        row = self._walks.append(embedding, person)
        self.domains.append(domain)
        self.walk_counts[person] += 1
        self.domain_people.setdefault(domain, set()).add(person)
        key = person, domain.kind
        count = self._kind_counts[key] = self._kind_counts[key] + 1
        if count == 1:
            self._kind_rows[key] = row
            return
        if count == 2:
            self._kind_rows[key] = self._means.append(self.embeddings[self._kind_rows[key]], person)
        mean = self._means.embeddings[self._kind_rows[key]]
        mean += (embedding - mean) / count

    def search(self, probes: np.ndarray) -> Neighbours:
        walks, means, people = self._walks, self._means, len(self.names)
        probes = np.ascontiguousarray(probes, np.float32)
        count = min(CANDIDATES, people)
        return Neighbours(
            *_search(probes, walks.embeddings, walks.people, means.embeddings, means.people, people, count)
        )


@jit()
def _search(
    probes: np.ndarray,
    walks: np.ndarray,
    walk_people: np.ndarray,
    means: np.ndarray,
    mean_people: np.ndarray,
    people: int,
    count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shape = len(probes), count
    candidates, distances, rows = np.empty(shape, np.int64), np.empty(shape), np.empty(shape, np.int64)
    to_person, to_mean, nearest_row = np.empty(people), np.empty(people), np.zeros(people, np.int64)
    for probe in range(len(probes)):
        for person in range(people):
            to_person[person] = to_mean[person] = np.inf
        for row, distance in enumerate(distances_from(probes[probe], walks)):
            if distance < to_person[walk_people[row]]:
                to_person[walk_people[row]], nearest_row[walk_people[row]] = distance, row
        for row, distance in enumerate(distances_from(probes[probe], means)):
            to_mean[mean_people[row]] = min(to_mean[mean_people[row]], distance)
        for person in range(people):
            if to_mean[person] < to_person[person]:
                to_person[person] = np.sqrt(to_person[person] * to_mean[person])
        for place in range(count):
            nearest = 0
            for person in range(people):
                if to_person[person] < to_person[nearest]:
                    nearest = person
            candidates[probe, place], rows[probe, place] = nearest, nearest_row[nearest]
            distances[probe, place], to_person[nearest] = to_person[nearest], np.inf
    return candidates, distances, rows
