"""Running a plain module: through our kernels on a CPU, and on a packed tape of walks on a GPU."""

import copy
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gaitfuse.errors import GaitfuseError
from gaitfuse.inference.clips import Clip, Window
from gaitfuse.kernels.inference import fuse
from gaitfuse.kernels.memory import Pool, memory_pool
from gaitfuse.kernels.tensors import workers
from gaitfuse.models.base import GaitModel
from gaitfuse.models.blocks import Conv
from gaitfuse.models.card import ModelCard
from gaitfuse.models.devices import can_compile, choose_device, exact_float32, with_channels_last
from gaitfuse.models.file import model_fingerprint
from gaitfuse.threads import prefetch_map, usable_cores
from gaitfuse.walk import HEIGHT, WIDTH, Walk

LONG_WINDOW = 128  # frames; long enough that few are computed twice for temporal kernels


def engine_for(model: GaitModel, device: str, precision: str) -> "KernelEngine | TapeEngine":
    chosen = choose_device(device)
    if precision not in ("float32", "bfloat16"):
        raise GaitfuseError(f"precision is float32 or bfloat16, not {precision!r}")
    return KernelEngine(model) if chosen.type == "cpu" else TapeEngine(model, chosen, precision == "bfloat16")


class _ModuleEngine:
    def __init__(self, model: GaitModel) -> None:
        self._card = model.card
        self.card: ModelCard | None = model.card
        self.shape = model.config.parts, model.config.embedding
        self.fingerprint = model_fingerprint(model)


class KernelEngine(_ModuleEngine):
    def __init__(self, model: GaitModel) -> None:
        super().__init__(model)
        self._model, self._pool = fuse(model), Pool()

    def feature_map(self, walk: Walk) -> Tensor:
        config = self._model.config
        # Without temporal kernels short windows cost nothing, and their activations stay in cache.
        frames = LONG_WINDOW if config.temporal_radius else workers() * (6 if config.stem_stride == 1 else 32)
        with torch.inference_mode(), memory_pool(self._pool):
            pooled: Any = None
            for window in Clip(walk, self._card).windows(frames):
                silhouettes, maps = (None if clip is None else torch.from_numpy(clip) for clip in window[:2])
                pooled = self._model.merge(pooled, self._model.pool(silhouettes, maps, window.own), window.share)
            return self._model.refine(pooled)

    def embed(self, walks: Iterable[Walk]) -> Iterator[np.ndarray]:
        for walk in walks:
            yield self._model.embed(self.feature_map(walk))[0].numpy()


class TapeEngine(_ModuleEngine):
    """Walks of any lengths, laid end to end on a tape of fixed length, so that a GPU is full and compiles once.

    A blank frame parts each window from the next, and is blanked again before every temporal kernel. That is the
    zero padding which the window would have had alone, so no walk affects another.
    """

    def __init__(self, model: GaitModel, device: torch.device, half: bool = False, frames: int = 512) -> None:
        super().__init__(model)
        self._device, self._half, self._frames = device, half, frames
        self._model = with_channels_last(copy.deepcopy(model).float().to(device)).eval().requires_grad_(False)
        self._filled = torch.zeros(frames, 1, 1, device=device)
        for layer in self._model.modules():
            if isinstance(layer, Conv) and layer.span > 1:
                layer.conv.register_forward_pre_hook(self._blank_gaps)
        features = self._model.frame_features
        self._features = torch.compile(features, dynamic=False) if half and can_compile(device) else features

    def _blank_gaps(self, _: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
        return (torch.where(self._filled > 0, inputs[0], 0),)

    def embed(self, walks: Iterable[Walk]) -> Iterator[np.ndarray]:
        pooled = self._pooled(walks)
        while batch := list(islice(pooled, 64)):
            with exact_float32():
                embeddings = self._model.embed(self._model.refine(torch.cat(batch)))
            yield from embeddings.cpu().numpy()

    def feature_map(self, walk: Walk) -> Tensor:
        return self._model.refine(next(self._pooled([walk])))

    def _pooled(self, walks: Iterable[Walk]) -> Iterator[Tensor]:
        pieces = (piece for tape in self._tapes(walks) for piece in self._run(tape))
        for _, own in groupby(pieces, lambda piece: piece[0]):
            pooled: Any = None
            for _, piece, share in own:
                pooled = self._model.merge(pooled, piece, share)
            yield pooled

    def _tapes(self, walks: Iterable[Walk]) -> Iterator[list[tuple[int, Window]]]:
        def windows(walk: Walk) -> Iterable[Window]:
            pieces = Clip(walk, self._card).windows(min(LONG_WINDOW, self._frames // 2))
            # Drawn ahead, unless that would take much memory.
            return list(pieces) if len(walk) <= 4 * LONG_WINDOW else pieces

        tape, used = list[tuple[int, Window]](), 0
        for number, pieces in enumerate(prefetch_map(windows, walks, min(usable_cores(), 8))):
            for window in pieces:
                if used + window.length > self._frames:
                    yield tape
                    tape, used = [], 0
                tape.append((number, window))
                used += window.length + 1
        if tape:
            yield tape

    @torch.no_grad()
    def _run(self, tape: list[tuple[int, Window]]) -> list[tuple[int, Tensor, float]]:
        config, pinned = self._model.config, self._device.type == "cuda"
        stacked = torch.zeros(1, config.channels, self._frames, HEIGHT, WIDTH, pin_memory=pinned)
        filled, starts, at = torch.zeros_like(self._filled, device="cpu"), [], 0
        for _, window in tape:
            for target, source in zip(config.unstack(stacked.numpy()), window[:2], strict=True):
                if source is not None:
                    target[:, :, at : at + window.length] = source
            filled[at : at + window.length] = 1
            starts.append(at)
            at += window.length + 1
        self._filled.copy_(filled, non_blocking=True)
        with exact_float32(), torch.autocast(self._device.type, torch.bfloat16, self._half):
            features = self._features(*config.unstack(stacked.to(self._device, non_blocking=True)))
        pieces = []
        for (number, window), start in zip(tape, starts, strict=True):
            trunks = [
                self._model.over_time(trunk[:, :, start + window.own.start : start + window.own.stop].float())
                for trunk in features
            ]
            if not config.needs_every_input and len(trunks) == 2:
                trunks = [trunk * (given is not None) for trunk, given in zip(trunks, window[:2], strict=True)]
            pieces.append((number, torch.cat(trunks, 1), window.share))
        return pieces
