"""Running an exported model with ONNX Runtime, without torch or the model's plug-in."""

import ctypes
import os
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gaitfuse.errors import GaitfuseError, require_extra, wrap_errors
from gaitfuse.inference.clips import Clip
from gaitfuse.models.card import METADATA_KEY, ModelCard
from gaitfuse.threads import usable_cores
from gaitfuse.walk import Walk

_WINDOW = 128
_engines: "weakref.WeakSet[OnnxEngine]" = weakref.WeakSet()


def disable_onnx_telemetry() -> None:
    """Only this variable, set before ONNX Runtime loads, stops its uploader."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def open_session(content: bytes) -> Any:
    """From bytes, so that the model cannot name other files to read."""
    require_extra("onnx", "onnxruntime")
    disable_onnx_telemetry()
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = usable_cores(), 4
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


class OnnxEngine:
    def __init__(self, path: Path, device: str = "auto") -> None:
        if device not in ("auto", "cpu"):
            raise GaitfuseError(f"{path}: an ONNX model runs on the CPU here; use the model file for {device}")
        self._session: Any = None
        # ONNX Runtime's errors share no class but Exception.
        with wrap_errors(path, "is not an ONNX model, or is cut short", Exception):
            self._content = path.read_bytes()
            metadata = self._open_session().get_modelmeta().custom_metadata_map
        if METADATA_KEY not in metadata or "fingerprint" not in metadata:
            raise GaitfuseError(f"{path}: is an ONNX model, but not one that gaitfuse exported")
        self._card = ModelCard.parse_stored(metadata[METADATA_KEY], path)
        self.card: ModelCard | None = self._card
        self.shape = self._card.spec.shape
        self.fingerprint: str = metadata["fingerprint"]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}

    def _open_session(self) -> Any:
        if self._session is None:
            self._session = open_session(self._content)
            _engines.add(self)
        return self._session

    def embed(self, walks: Iterable[Walk]) -> Iterator[np.ndarray]:
        session, spec = self._open_session(), self._card.spec
        accepted = {given.name for given in (*session.get_inputs(), *session.get_overridable_initializers())}
        outputs = ["embedding"] if spec.temporal_radius is None else ["embedding", "pooled"]
        for walk in walks:
            feed: dict[str, np.ndarray] = {}
            for window in Clip(walk, self._card).windows(_WINDOW):
                feed.update(zip(spec.input_names, spec.unstack(window.stacked), strict=True))
                feed["present"] = np.array(window.present)
                feed["context"] = np.array([window.own.start, window.length - window.own.stop], np.int64)
                feed["share"] = np.array([window.share], np.float32)
                with wrap_errors(walk.name, f"{self._card.name} fails on its {len(walk):,} frames", Exception):
                    embedding, *pooled = session.run(outputs, {name: feed[name] for name in accepted & feed.keys()})
                if pooled:
                    feed["carried"] = pooled[0]
            if embedding.shape != (1, *self.shape):
                raise GaitfuseError(f"{walk.name}: {self._card.name} gave {embedding.shape}, not {(1, *self.shape)}")
            yield embedding[0]


def _abandon_sessions() -> None:
    """A forked child has none of a session's threads. Freeing the session would wait for them, so it is leaked."""
    for engine in _engines:
        if engine._session is not None:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine._session))
            engine._session = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_sessions)
