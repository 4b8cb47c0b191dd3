"""Walks in, embeddings out."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np

from gaitfuse.acceleration.drivers import runs_on_cpu
from gaitfuse.errors import GaitfuseError
from gaitfuse.files import PathLike, as_path
from gaitfuse.inference.default_engine import DefaultEngine
from gaitfuse.inference.onnx_engine import OnnxEngine
from gaitfuse.models.card import ModelCard
from gaitfuse.progress import with_progress
from gaitfuse.walk import HEIGHT, WIDTH, Walk, iter_walks

if TYPE_CHECKING:
    from torch import nn

Precision = Literal["float32", "bfloat16"]


class Engine(Protocol):
    card: ModelCard | None
    shape: tuple[int, int]
    """Of one embedding."""

    @property
    def fingerprint(self) -> str: ...

    def embed(self, walks: Iterable[Walk]) -> Iterator[np.ndarray]: ...


class MeanSilhouette:
    """The gait energy image of Han and Bhanu: the classic baseline, which needs no training."""

    card: ModelCard | None = None
    shape, fingerprint = (1, HEIGHT * WIDTH), "gei"

    def embed(self, walks: Iterable[Walk]) -> Iterator[np.ndarray]:
        for walk in walks:
            if walk.silhouettes is None:
                raise GaitfuseError(f"{walk.name}: has no silhouettes, which gei needs")
            yield walk.silhouettes.mean(0, np.float32).reshape(self.shape) / 255


def model_path(name_or_path: PathLike) -> Path:
    """`default`, a model file, or the run that holds one."""
    if name_or_path == "default":
        return Path(str(files("gaitfuse.models") / "default.safetensors"))
    path = as_path(name_or_path)
    path = path / "model.safetensors" if path.is_dir() else path
    if not path.is_file():
        raise GaitfuseError(f"{path}: does not exist; a model is default, gei or a model file, such as training writes")
    return path


class Recognizer:
    """Embeds walks with a copy of a model as it is now, by the fastest path that keeps float32 accuracy.

    It is safe to share between threads, and can be pickled or inherited by a forked process.

    Args:
        model: A module from `create_model`.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        precision: `bfloat16` gives up that accuracy for speed, on a GPU or a CPU with AVX-512's bfloat16.
    """

    def __init__(self, model: "nn.Module | Engine", device: str = "auto", precision: Precision = "float32") -> None:
        if hasattr(model, "state_dict"):
            from gaitfuse.inference.engines import engine_for

            model = engine_for(model, device, precision)  # type: ignore[arg-type]
        elif not hasattr(model, "fingerprint"):
            raise GaitfuseError(
                "Recognizer takes a network from create_model(); Recognizer.load() takes a name or a file"
            )
        self._engine: Engine = model

    @classmethod
    def load(
        cls, name_or_path: PathLike = "default", device: str = "auto", precision: Precision = "float32"
    ) -> "Recognizer":
        """Open a trained model.

        Args:
            name_or_path: `default`, `gei`, a model file, a run's folder, or an ONNX export, which needs no torch.
            device: As for `Recognizer`.
            precision: As for `Recognizer`.
        """
        if name_or_path == "gei":
            return cls(MeanSilhouette())
        path = model_path(name_or_path)
        if path.suffix.lower() == ".onnx":
            return cls(OnnxEngine(path, device))
        on_cpu_by_default = name_or_path == "default" and precision == "float32" and runs_on_cpu(device)
        if on_cpu_by_default and "torch" not in sys.modules and (engine := DefaultEngine.open(path)):
            return cls(engine)
        from gaitfuse.models.file import load_model

        return cls(load_model(path), device, precision)

    @property
    def card(self) -> ModelCard | None:
        """None for `gei`."""
        return self._engine.card

    @property
    def fingerprint(self) -> str:
        """Equal for recognizers whose embeddings can be compared."""
        return self._engine.fingerprint

    @property
    def shape(self) -> tuple[int, int]:
        """Of one embedding: parts and dim."""
        return self._engine.shape

    def feature_map(self, walk: Walk) -> np.ndarray | None:
        """The network's last one, (channel, height, width). None for `gei`, an export, or a model of whole walks."""
        compute = getattr(self._engine, "feature_map", None)
        return None if compute is None else compute(walk)[0].cpu().numpy()

    def missing_modalities(self, modalities: Iterable[str]) -> list[str]:
        """What a walk with these modalities would need as well."""
        present = set(modalities)
        return self.card.spec.missing_modalities(present) if self.card else sorted({"silhouettes"} - present)

    def stream(self, walks: Iterable[Walk]) -> Iterator[np.ndarray]:
        """Each walk's embedding as it is ready."""
        return self._engine.embed(iter_walks(walks))

    def embed(self, walks: Iterable[Walk], count: int | None = None) -> np.ndarray:
        """float32 (walks, parts, dim). Each embedding is from the whole walk, and depends on no other.

        Args:
            walks: Any iterable of walks, or one walk.
            count: How many there are, for progress reports. With it, an iterator is not gathered into a list.
        """
        if count is None:
            walks = walks if isinstance(walks, Sequence) else list(iter_walks(walks))
            count = len(walks)
        if isinstance(self._engine, DefaultEngine):
            self._engine.expect(count)
        embeddings = with_progress(self.stream(walks), "embedding", count)
        return np.fromiter(embeddings, np.dtype((np.float32, self.shape)))
