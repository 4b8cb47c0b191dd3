"""A walk as a network's input, made a few frames at a time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gaitfuse.errors import GaitfuseError, warn
from gaitfuse.features.alignment import ALIGNERS
from gaitfuse.features.maps import MAP_STYLES
from gaitfuse.models.card import ModelCard
from gaitfuse.walk import HEIGHT, WIDTH, Walk


class Window(NamedTuple):
    silhouettes: np.ndarray | None
    maps: np.ndarray | None
    """Each float32 (1, channel, time, 64, 44)."""
    own: slice
    """The frames that count. The rest are there for temporal kernels to see."""
    length: int
    share: float
    """Its own frames, as a share of the walk so far."""


class Clip:
    def __init__(self, walk: Walk, card: ModelCard) -> None:
        self.walk, self._config = walk, card.config
        if lacking := card.config.missing_modalities(walk.modalities):
            raise GaitfuseError(f"{walk.name}: has no {' or '.join(lacking)}, which {card.name} needs")
        self._silhouettes = walk.silhouettes if "silhouettes" in card.config.modalities else None
        self._realign = None
        if self._silhouettes is not None and card.alignment and walk.alignment not in (None, card.alignment):
            warn(
                f"silhouettes with {walk.alignment} alignment are aligned again as {card.alignment}, which the model "
                f"was trained on; for exact scores import the masks with `alignment={card.alignment!r}`"
            )
            self._realign = ALIGNERS[card.alignment]
        place, self._draw = MAP_STYLES[card.config.map_style]
        self._placed = None if walk.keypoints is None or card.config.inputs == "silhouettes" else place(walk.keypoints)

    def fill(self, stacked: np.ndarray, frames: np.ndarray | slice) -> None:
        """Write `frames` to (channel, time, 64, 44), with zeros for a modality that the walk lacks."""
        silhouettes, maps = self._config.unstack(stacked[None])
        if self._silhouettes is not None:
            np.divide(self._aligned(self._silhouettes[frames]), np.float32(255), out=silhouettes[0, 0])
        elif silhouettes is not None:
            silhouettes[:] = 0
        if maps is not None:
            maps[0] = 0 if self._placed is None else self._draw(self._placed[frames]).swapaxes(0, 1)

    def _aligned(self, silhouettes: np.ndarray) -> np.ndarray:
        if self._realign is None:
            return silhouettes
        return np.array([before if (after := self._realign(before)) is None else after for before in silhouettes])

    def windows(self, most_frames: int) -> Iterator[Window]:
        """Pieces of nearly equal length that give together what the whole walk would."""
        length, reach = len(self.walk), self._config.temporal_radius
        pieces = 1 if length <= most_frames else -(-length // max(most_frames - 2 * reach, most_frames // 2))
        for first, last in pairwise(piece * length // pieces for piece in range(pieces + 1)):
            start, stop = max(first - reach, 0), min(last + reach, length)
            stacked = np.empty((1, self._config.channels, stop - start, HEIGHT, WIDTH), np.float32)
            self.fill(stacked[0], slice(start, stop))
            silhouettes, maps = self._config.unstack(stacked)
            own = slice(first - start, last - start)
            yield Window(
                None if self._silhouettes is None else silhouettes,
                None if self._placed is None else maps,
                own,
                stop - start,
                (last - first) / last,
            )
