"""The shipped model on the CPU, without the seconds and the memory that loading torch takes.

Its module is traced once to ONNX graphs, which are kept in the user's cache. Our kernels are a little faster than
those, so a large job loads torch after all.
"""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gaitfuse.acceleration.graph_cache import keep, models_folder, open_cached, source_digest
from gaitfuse.acceleration.onnx_session import OnnxSession
from gaitfuse.inference.onnx_engine import embed_in_windows
from gaitfuse.models.card import METADATA_KEY, ModelCard
from gaitfuse.walk import Walk

_MODALITIES = ("silhouettes",), ("keypoints",), ("silhouettes", "keypoints")  # a graph for each kind of walk
_MANY_WALKS, _MANY_FRAMES = 500, 50_000  # about where the kernels repay the loading of torch

logger = logging.getLogger(__name__)


class DefaultEngine:
    def __init__(self, model: Path, graphs: Path, first: OnnxSession) -> None:
        self._model, self._graphs = model, graphs
        self._sessions: dict[tuple[str, ...], OnnxSession | None] = {_MODALITIES[0]: first}
        self._card = ModelCard.parse_stored(first.metadata[METADATA_KEY], model)
        self.card: ModelCard | None = self._card
        self.shape, self.fingerprint = self._card.spec.shape, first.metadata["fingerprint"]
        self._frames = 0
        self._kernels: Any = None

    @classmethod
    def open(cls, model: Path) -> "DefaultEngine | None":
        """None where the graphs can be neither found nor kept."""
        package = Path(__file__).parents[1]
        sources = sorted(path for folder in ("models", "inference") for path in (package / folder).glob("*.py"))
        graphs = models_folder() / f"default-{source_digest([model, *sources])}"
        first = _graph_path(graphs, _MODALITIES[0])
        if (session := open_cached(first)) is None and _can_write(graphs):
            _trace(model, graphs)
            session = open_cached(first)
        return None if session is None else cls(model, graphs, session)

    def expect(self, walks: int) -> None:
        if walks >= _MANY_WALKS:
            self._with_kernels()

    def embed(self, walks: Iterable[Walk]) -> Iterator[np.ndarray]:
        for walk in walks:
            self._frames += len(walk)
            is_small_job = self._kernels is None and self._frames < _MANY_FRAMES
            if is_small_job and (session := self._session(tuple(walk.modalities))):
                yield embed_in_windows(session, walk, self._card)
            else:
                yield from self._with_kernels().embed([walk])

    def feature_map(self, walk: Walk) -> Any:
        return self._with_kernels().feature_map(walk)

    def _session(self, modalities: tuple[str, ...]) -> OnnxSession | None:
        if modalities not in self._sessions:
            self._sessions[modalities] = open_cached(_graph_path(self._graphs, modalities))
        return self._sessions[modalities]

    def _with_kernels(self) -> Any:
        if self._kernels is None:
            from gaitfuse.inference.engines import engine_for
            from gaitfuse.models.file import load_model

            self._kernels = engine_for(load_model(self._model), "cpu", "float32")
        return self._kernels


def _graph_path(graphs: Path, modalities: Iterable[str]) -> Path:
    return graphs / f"{'-and-'.join(modalities)}.onnx"


def _can_write(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


def _trace(model: Path, graphs: Path) -> None:
    from gaitfuse.inference.export import trace_windows
    from gaitfuse.inference.snapshot import Snapshot
    from gaitfuse.models.devices import RANDOM_LOCK
    from gaitfuse.models.file import load_model

    snapshot = Snapshot.of(load_model(model))
    try:
        with RANDOM_LOCK:  # the exporter has global state too
            for modalities in reversed(_MODALITIES):  # the first is written last, so that it vouches for the rest
                keep(_graph_path(graphs, modalities), trace_windows(snapshot, modalities))
    except Exception as error:  # the exporter's errors share no other class, and the kernels can do without it
        logger.debug("the default model was not traced: %s", error)
