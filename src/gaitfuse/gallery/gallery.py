"""Enrol people, and find who a walk belongs to. "Unknown" is an answer."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np

from gaitfuse.errors import GaitfuseError, SeveralPeopleError, format_list, warn
from gaitfuse.features.skeleton import clean_keypoints
from gaitfuse.files import PathLike, as_path
from gaitfuse.gallery.calibration import FEWEST_PEOPLE, Calibration, calibrate
from gaitfuse.gallery.file import GalleryFile
from gaitfuse.gallery.index import Index
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.models.card import Threshold
from gaitfuse.scoring.distance import check_embeddings, distances
from gaitfuse.video.appearance import several_people_reason
from gaitfuse.video.front_end import is_video
from gaitfuse.walk import UNKNOWN, Walk, iter_walks

_CANDIDATES = 5
_REEMBEDDED_AT_ONCE = 1000


@dataclass(frozen=True)
class Candidate:
    person: str
    distance: float
    walk: int
    """Their nearest walk, for `Gallery.walk`."""


@dataclass(frozen=True)
class Match:
    source: str
    frames: tuple[int, int]
    person: str | None
    """The nearest candidate, if within the threshold. It is a lead, never proof."""
    candidates: list[Candidate]
    threshold: float


class _SeveralWalkers(SeveralPeopleError):
    def __init__(self, source: str, sign: str) -> None:
        super().__init__(f"{source}: seems to show several people: {sign}; enrol one person's walks with chosen=True")
        self.source, self.sign = source, sign


def clean_name(person: str) -> str:
    """The same name typed on another keyboard, or with a stray space, is the same person."""
    if not isinstance(person, str):
        raise GaitfuseError(f"a person's name is text, not a {type(person).__name__}")
    name = unicodedata.normalize("NFC", person.strip())
    if not name or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise GaitfuseError(f"{person!r} is no name: it is empty or has control characters")
    return name


class Gallery:
    def __init__(self, file: GalleryFile, recognizer: Recognizer) -> None:
        self._file, self._recognizer, self._model = file, recognizer, recognizer.fingerprint
        self._index, self._version = Index(recognizer.shape), file.version
        self._fitted: tuple[int, Threshold] | None = None
        self._load()

    @classmethod
    def open(cls, path: PathLike, recognizer: Recognizer | PathLike | None = None) -> Self:
        """The file is made if need be, readable by its owner alone."""
        if not isinstance(recognizer, Recognizer):
            recognizer = Recognizer.load(recognizer or "default")
        return cls(GalleryFile(as_path(path), create=True), recognizer)

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def people(self) -> list[str]:
        return list(self._file.counts())

    def walk(self, number: int) -> Walk:
        """A stored walk, by a candidate's `walk`."""
        return self._file.walk(number)

    def enroll(self, person: str, walks: Iterable[Walk], *, chosen: bool = False) -> int:
        """Store all of the walks or none, and return how many were new.

        Walks that seem to be of several people, by a video or by their labels, are refused unless `chosen`.
        """
        name, walks = clean_name(person), _listed(walks)
        if not walks:
            raise GaitfuseError(f"there are no walks to enrol {name!r} from")
        if name.casefold() == UNKNOWN:
            raise GaitfuseError(f"{name!r} is the answer for a stranger; enrol this person under another name")
        if len(labels := sorted({walk.person for walk in walks} - {""})) > 1 and not chosen:
            raise _SeveralWalkers(walks[0].name, f"the walks are labelled {format_list(labels)}")
        embeddings = check_embeddings(self._recognizer.embed(walks))
        for source in () if chosen else dict.fromkeys(walk.source for walk in walks if is_video(Path(walk.source))):
            rows = [row for row, walk in enumerate(walks) if walk.source == source]
            if sign := several_people_reason([walks[row] for row in rows]) or self._unlike(embeddings[rows]):
                raise _SeveralWalkers(source, sign)
        added = self._file.add(name, walks, embeddings, self._model)
        if name not in self._index.names:
            for other in (other for other in self._index.names if other.casefold() == name.casefold()):
                warn(f"{name!r} and {other!r} are enrolled as two people; if they are one, forget one of the names")
        self._load()
        return added

    def _unlike(self, embeddings: np.ndarray) -> str | None:
        """Whether two walks are farther apart than most strangers are."""
        shipped = self._recognizer.card and self._recognizer.card.thresholds.get("both")
        if shipped and distances(embeddings, embeddings).max() > np.exp(shipped.centre + 0.75 * shipped.spread):
            return "its walks are as unlike as strangers'"
        return None

    def forget(self, person: str) -> int:
        """Erase a person from the file, and return how many walks they had."""
        try:
            return self._file.forget(clean_name(person))
        finally:
            self._reset()

    def identify(self, walks: Iterable[Walk]) -> list[Match]:
        walks, index = _listed(walks), self._current()
        names, matches = list(index.names), []
        for walk, embedding in zip(walks, check_embeddings(self._recognizer.embed(walks)), strict=True):
            to_walks, to_people = index.search(embedding)
            candidates = []
            for person in np.argsort(to_people, kind="stable")[:_CANDIDATES]:
                row = np.argmax((to_walks == to_people[person]) & (index.people == person))
                candidates.append(Candidate(names[person], float(to_people[person]), index.numbers[row]))
            limit = self._limit(walk.kind) if candidates else 0.0
            name = candidates[0].person if candidates and candidates[0].distance <= limit else None
            matches.append(Match(walk.source, walk.span, name, candidates, limit))
        return matches

    def calibrate(self) -> Calibration:
        """Fit the threshold to the enrolled people, keep it in the file, and report its error rates."""
        index = self._current()
        if len(index.names) < FEWEST_PEOPLE:
            raise GaitfuseError(
                f"{self._file.path}: has {len(index.names)} people, and calibrating needs {FEWEST_PEOPLE}"
            )
        threshold, calibration = calibrate(index)
        self._file.set_threshold(self._model, threshold)
        return calibration

    def _limit(self, kind: str) -> float:
        card, index = self._recognizer.card, self._index
        threshold = self._file.threshold(self._model) or (card.thresholds.get(kind) if card else None)
        if threshold is None:  # a model of the user's own
            if len(index.names) < FEWEST_PEOPLE:
                warn(f"this model has no threshold, so nobody is named until {FEWEST_PEOPLE} people are enrolled")
                return 0.0
            if self._fitted is None or self._fitted[0] != len(index.numbers):
                self._fitted = len(index.numbers), calibrate(index)[0]
            threshold = self._fitted[1]
        return threshold.distance(len(index.names))

    def _current(self) -> Index:
        """Every walk, embedded by our model. Another model's embeddings are replaced and never read."""
        if stale := self._file.embedded_otherwise(self._model):
            warn(f"{self._file.path}: {len(stale)} walks were enrolled with another model, and are embedded again")
            for start in range(0, len(stale), _REEMBEDDED_AT_ONCE):
                numbers = stale[start : start + _REEMBEDDED_AT_ONCE]
                embeddings = self._recognizer.embed(map(self._file.walk, numbers), len(numbers))
                self._file.replace_embeddings(numbers, check_embeddings(embeddings), self._model)
            self._reset()
        self._load()
        return self._index

    def _reset(self) -> None:
        self._index, self._version, self._fitted = Index(self._recognizer.shape), self._file.version, None

    def _load(self) -> None:
        if self._version != self._file.version:
            self._reset()
        last = self._index.numbers[-1] if self._index.numbers else 0
        for row in self._file.embeddings(self._model, last, self._recognizer.shape):
            self._index.append(*row)


def _listed(walks: Iterable[Walk]) -> list[Walk]:
    """Blank walks would all match one another."""
    listed = list(iter_walks(walks))
    for walk in listed:
        has_shape = walk.silhouettes is not None and walk.silhouettes.any()
        if not has_shape and (walk.keypoints is None or not clean_keypoints(walk.keypoints)[..., :2].any()):
            raise GaitfuseError(f"{walk.name}: shows nobody")
    return listed
