"""Running a module: on whole walks, in windows through the CPU kernels, or on a packed tape of walks on a GPU."""

import copy
import os
import pickle
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gaitfuse.acceleration.graph_layers import fuse_graph_layers
from gaitfuse.acceleration.inference import fuse
from gaitfuse.errors import GaitfuseError, wrap_errors
from gaitfuse.inference.clips import Clip, Window
from gaitfuse.inference.snapshot import Snapshot
from gaitfuse.kernels import bfloat16
from gaitfuse.kernels.memory import Pool, memory_pool
from gaitfuse.kernels.tensors import workers
from gaitfuse.models.blocks import Conv
from gaitfuse.models.card import ModelCard
from gaitfuse.models.devices import can_compile, choose_device, exact_float32, to_device, with_channels_last
from gaitfuse.threads import prefetch_map, usable_cores
from gaitfuse.walk import HEIGHT, WIDTH, Walk

LONG_WINDOW = 128  # frames; long enough that few are computed twice for temporal kernels
_CACHED_FLOATS = 1 << 21
_CPU = torch.device("cpu")


def engine_for(model: nn.Module, device: str, precision: str) -> "ModuleEngine":
    chosen = choose_device(device)
    if precision not in ("float32", "bfloat16"):
        raise GaitfuseError(f"precision is float32 or bfloat16, not {precision!r}")
    half = precision == "bfloat16" and (chosen != _CPU or bfloat16.IS_NATIVE)
    return make_engine(model, chosen, half=half, tape=chosen.type != "cpu")


def make_engine(model: nn.Module, device: torch.device, *, half: bool, tape: bool, frames: int = 512) -> "ModuleEngine":
    """The fastest engine that gives this model's `forward`. Only our own networks are known to suit a tape."""
    snapshot = Snapshot.of(model)
    if not snapshot.takes_windows:
        return ModuleEngine(snapshot, device, half)
    if tape and snapshot.builtin and snapshot.model.suits_tape:
        return TapeEngine(snapshot, device, half, frames)
    return WindowEngine(snapshot, device, half)


def _unpickle(kind: type["ModuleEngine"], arguments: bytes) -> "ModuleEngine":
    return kind(*pickle.loads(arguments))


class ModuleEngine:
    """Gives each whole walk to the model's `forward`."""

    def __init__(self, snapshot: Snapshot, device: torch.device, half: bool = False) -> None:
        self._snapshot, self._device, self._half = snapshot, device, half
        self._arguments: tuple[Any, ...] = snapshot, device, half
        self._spec = snapshot.card.spec
        self.card: ModelCard | None = snapshot.card
        self.shape, self.fingerprint = self._spec.shape, snapshot.fingerprint
        # The snapshot stays plain, for pickling. On the CPU this copy shares its weights.
        weights: dict[int, Any] = {id(weight): weight for weight in snapshot.model.parameters() if device == _CPU}
        self._model = copy.deepcopy(snapshot.model, weights).to(device)
        self._locks: dict[int, threading.Lock] = {}
        self._pool = Pool()
        if snapshot.builtin and device == _CPU:
            fuse_graph_layers(self._model)

    def __reduce__(self) -> tuple[Any, ...]:
        # As bytes, since `multiprocessing` would otherwise open a file descriptor for each tensor.
        return _unpickle, (type(self), pickle.dumps(self._arguments))

    def embed(self, walks: Iterable[Walk]) -> Iterator[np.ndarray]:
        name = self._snapshot.card.name
        for walk in walks:
            clip = Clip(walk, self._snapshot.card)
            cause = f"{name} fails on its {len(walk):,} frames"
            with self._exclusive(), self._float32(), torch.no_grad(), wrap_errors(walk.name, cause, RuntimeError):
                embedding = self._embed_clip(clip)
            if embedding.shape != (1, *self.shape):
                raise GaitfuseError(f"{walk.name}: {name} gave {tuple(embedding.shape)}, not {(1, *self.shape)}")
            yield embedding[0].float().cpu().numpy()

    def _embed_clip(self, clip: Clip) -> Tensor:
        (window,) = clip.windows(len(clip.walk))
        with self._autocast(), memory_pool(self._pool):
            return self._model(*self._inputs(window)).detach().clone()

    def _inputs(self, window: Window) -> list[Tensor | None]:
        clips = self._spec.unstack(to_device(window.stacked, self._device))
        return [
            self._snapshot.with_sides(clip) if given else None
            for clip, given in zip(clips, window.present, strict=True)
        ]

    def _exclusive(self) -> AbstractContextManager[Any]:
        """One thread at a time, since the tape, or a plug-in's module, keeps state between layers."""
        # A forked child needs its own lock: a thread that it did not inherit may hold its parent's.
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def _float32(self) -> AbstractContextManager[None]:
        return nullcontext() if self._device == _CPU or self._half else exact_float32()

    def _autocast(self) -> AbstractContextManager[Any]:
        """On the CPU, only the kernels gain from bfloat16."""
        return torch.autocast(self._device.type, torch.bfloat16, self._half and self._device != _CPU)


class WindowEngine(ModuleEngine):
    """Takes a walk in windows, so that memory is bounded. On the CPU, our blocks run on the kernels."""

    def __init__(self, snapshot: Snapshot, device: torch.device, half: bool = False) -> None:
        super().__init__(snapshot, device, half)
        if device == _CPU:
            fuse(self._model, snapshot.builtin, half)

    def feature_map(self, walk: Walk) -> Tensor:
        with self._exclusive(), self._float32():
            return self._feature_map(Clip(walk, self._snapshot.card))

    def _exclusive(self) -> AbstractContextManager[Any]:
        return nullcontext() if self._snapshot.builtin else super()._exclusive()

    def _embed_clip(self, clip: Clip) -> Tensor:
        return self._model.embed(self._feature_map(clip))

    def _feature_map(self, clip: Clip) -> Tensor:
        model, pooled = self._model, None
        with torch.inference_mode(), memory_pool(self._pool):
            for window in clip.windows(self._window_length()):
                pooled = model.over_time.merge(pooled, self._pool_window(window), window.share)
            return model.refine(pooled)

    def _pool_window(self, window: Window) -> Tensor:
        with self._autocast():
            trunks = self._model.frame_features(*self._inputs(window))
        return self._model.pool_trunks([trunk[:, :, window.own].float() for trunk in trunks])

    def _window_length(self) -> int:
        if self._spec.temporal_radius or not self._snapshot.builtin:
            return LONG_WINDOW
        # Without temporal kernels short windows waste no frames, and their activations stay in cache.
        return min(workers() * _frames_in_cache(self._model), 4 * LONG_WINDOW) // self._snapshot.sides


def _frames_in_cache(model: nn.Module) -> int:
    """How many frames a core takes at once, by the size of the first convolution's output.

    Fewer would not repay reading the weights, which each window does once.
    """
    stem = next((layer for layer in model.modules() if isinstance(layer, Conv)), None)
    floats = 1 if stem is None else stem.conv.out_channels * HEIGHT * WIDTH // stem.stride**2
    return min(max(_CACHED_FLOATS // floats, 12), 64)


class TapeEngine(ModuleEngine):
    """Walks of any lengths, laid end to end on a tape of fixed length, so that a GPU is full and compiles once.

    A blank frame separates each window from the next, and is blanked again before every temporal kernel. That is the
    zero padding which the window would have had alone, so no walk affects another.
    """

    def __init__(self, snapshot: Snapshot, device: torch.device, half: bool = False, frames: int = 512) -> None:
        super().__init__(snapshot, device, half)
        self._arguments += (frames,)
        self._frames = frames
        with_channels_last(self._model)
        self._filled = torch.zeros(frames, 1, 1, device=device)
        for layer in self._model.modules():
            if isinstance(layer, Conv) and layer.span > 1:
                layer.conv.register_forward_pre_hook(self._blank_gaps)
        features = self._model.frame_features
        self._features = torch.compile(features, dynamic=False) if half and can_compile(device) else features

    def _autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self._device.type, torch.bfloat16, self._half)

    def _blank_gaps(self, _: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
        return (torch.where(self._filled > 0, inputs[0], 0),)

    def embed(self, walks: Iterable[Walk]) -> Iterator[np.ndarray]:
        pooled = self._pooled(walks)
        while batch := list(islice(pooled, 64)):
            with self._float32():
                embeddings = self._model.embed(self._model.refine(torch.cat(batch)))
            yield from embeddings.cpu().numpy()

    def feature_map(self, walk: Walk) -> Tensor:
        return self._model.refine(next(self._pooled([walk])))

    def _pooled(self, walks: Iterable[Walk]) -> Iterator[Tensor]:
        windows = (window for tape in self._tapes(walks) for window in self._run(tape))
        for _, of_one_walk in groupby(windows, lambda window: window[0]):
            pooled: Any = None
            for _, features, share in of_one_walk:
                pooled = self._model.over_time.merge(pooled, features, share)
            yield pooled

    def _tapes(self, walks: Iterable[Walk]) -> Iterator[list[tuple[int, Window]]]:
        """Each tape's windows, with the numbers of their walks."""

        def cut(walk: Walk) -> Iterable[Window]:
            windows = Clip(walk, self._snapshot.card).windows(min(LONG_WINDOW, self._frames // 2))
            # Drawn ahead, unless that would take much memory.
            return list(windows) if len(walk) <= 4 * LONG_WINDOW else windows

        tape, used = list[tuple[int, Window]](), 0
        for number, windows in enumerate(prefetch_map(cut, walks, min(usable_cores(), 8))):
            for window in windows:
                if tape and used + window.length > self._frames:
                    yield tape
                    tape, used = [], 0
                tape.append((number, window))
                used += window.length + 1
        if tape:
            yield tape

    @torch.no_grad()
    def _run(self, tape: list[tuple[int, Window]]) -> list[tuple[int, Tensor, float]]:
        pinned = self._device.type == "cuda"
        stacked = torch.zeros(1, *self._spec.clip_shape(self._frames), pin_memory=pinned)
        filled = torch.zeros(self._filled.shape, pin_memory=pinned)
        starts, start = [], 0
        for _, window in tape:
            stacked.numpy()[:, :, start : start + window.length] = window.stacked
            filled[start : start + window.length] = 1
            starts.append(start)
            start += window.length + 1
        present = to_device(np.array([window.present for _, window in tape]), self._device)
        with self._exclusive(), self._float32(), self._autocast():
            self._filled.copy_(to_device(filled, self._device))
            inputs = self._spec.unstack(to_device(stacked, self._device))
            trunks = self._features(*map(self._snapshot.with_sides, inputs))
        pooled = []
        for (number, window), start, modalities in zip(tape, starts, present, strict=True):
            own = slice(start + window.own.start, start + window.own.stop)
            features = self._model.pool_trunks([trunk[:, :, own].float() for trunk in trunks])
            pooled.append((number, self._model.drop_absent(features, modalities[None]), window.share))
        return pooled
