"""A model that embeds each walk once, for recordings that are matched again whenever the gallery changes."""

from collections.abc import Iterable, Iterator

import numpy as np

from gaitfuse.gallery.file import walk_digest
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.walk import Walk, iter_walks


class CachingRecognizer(Recognizer):
    """It is safe to share between threads. Embeddings are biometric data, so `clear` it when a walk is erased."""

    def __init__(self, recognizer: Recognizer) -> None:
        super().__init__(recognizer._engine)
        self._embeddings: dict[object, np.ndarray] = {}

    def stream(self, walks: Iterable[Walk]) -> Iterator[np.ndarray]:
        embeddings = self._embeddings  # so that work which began before `clear` adds nothing after it
        for walk in iter_walks(walks):
            key = walk_digest(walk), walk.kind, walk.alignment, walk.fps
            if key not in embeddings:
                (embeddings[key],) = super().stream([walk])
            yield embeddings[key]

    def clear(self) -> None:
        self._embeddings = {}
