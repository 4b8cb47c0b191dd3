"""Running an exported model with ONNX Runtime, without torch."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from gaitfuse.errors import GaitfuseError, require_extra, wrap_errors
from gaitfuse.inference.clips import Clip
from gaitfuse.models.card import METADATA_KEY, ModelCard
from gaitfuse.threads import usable_cores
from gaitfuse.walk import HEIGHT, WIDTH, Walk

_WINDOW = 128


class OnnxEngine:
    def __init__(self, path: Path, device: str = "auto") -> None:
        require_extra("onnx", "onnxruntime")
        import onnxruntime

        if device not in ("auto", "cpu"):
            raise GaitfuseError(f"{path}: an ONNX model runs on the CPU here; use the model file for {device}")
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = usable_cores(), 4
        # From bytes, so that the file cannot name other files to read. Its errors share no class but Exception.
        with wrap_errors(path, "is not an ONNX model, or is cut short", Exception):
            self._session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        metadata = self._session.get_modelmeta().custom_metadata_map
        if METADATA_KEY not in metadata or "fingerprint" not in metadata:
            raise GaitfuseError(f"{path}: is an ONNX model, but not one from `gaitfuse model export`")
        self._card = ModelCard.parse_stored(metadata[METADATA_KEY], path)
        self.card: ModelCard | None = self._card
        self.shape = self._card.config.parts, self._card.config.embedding
        self.fingerprint: str = metadata["fingerprint"]

    def embed(self, walks: Iterable[Walk]) -> Iterator[np.ndarray]:
        needed = {wanted.name for wanted in self._session.get_inputs()}
        for walk in walks:
            feed = {}
            for window in Clip(walk, self._card).windows(_WINDOW):
                for name, channels, clip in (("silhouettes", 1, window.silhouettes), ("maps", 2, window.maps)):
                    if name in needed:
                        feed[name] = (
                            np.zeros((1, channels, window.length, HEIGHT, WIDTH), np.float32) if clip is None else clip
                        )
                feed["context"] = np.array([window.own.start, window.length - window.own.stop], np.int64)
                feed["share"] = np.array([window.share], np.float32)
                embedding, feed["carried"] = self._session.run(["embedding", "pooled"], feed)
            yield embedding[0]
