"""One model's embeddings of a gallery, in memory, searched exactly."""

import numpy as np

from gaitfuse.scoring.distance import distances_from


def _grown(array: np.ndarray, room: int) -> np.ndarray:
    return np.concatenate([array, np.empty((room, *array.shape[1:]), array.dtype)])


class Index:
    def __init__(self, shape: tuple[int, int]) -> None:
        self.numbers: list[int] = []
        """Each walk's id in the file."""
        self.names: dict[str, int] = {}
        self._embeddings: np.ndarray = np.empty((0, *shape), np.float32)
        self._people: np.ndarray = np.empty(0, np.int64)

    def append(self, number: int, person: str, embedding: np.ndarray) -> None:
        row = len(self.numbers)
        if row == len(self._people):
            room = row // 2 + 16
            self._embeddings, self._people = _grown(self._embeddings, room), _grown(self._people, room)
        self._embeddings[row], self._people[row] = embedding, self.names.setdefault(person, len(self.names))
        self.numbers.append(number)

    @property
    def embeddings(self) -> np.ndarray:
        return self._embeddings[: len(self.numbers)]

    @property
    def people(self) -> np.ndarray:
        """Each walk's person, as a position in `names`."""
        return self._people[: len(self.numbers)]

    def search(self, embedding: np.ndarray, without: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The distance to each walk, and to each person: that of their nearest walk."""
        to_walks = distances_from(embedding, self.embeddings)
        if without is not None:
            to_walks[without] = np.inf
        to_people = np.full(len(self.names), np.inf, np.float32)
        np.minimum.at(to_people, self.people, to_walks)
        return to_walks, to_people
