"""Training batches. Each follows from the seed and the step alone, which makes resuming and sharding exact."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gaitfuse.data.augment import Augmentation
from gaitfuse.data.sampling import Sampling
from gaitfuse.inference.clips import Clip
from gaitfuse.models.card import ModelCard
from gaitfuse.simulate.walkers import simulate_strangers
from gaitfuse.walk import HEIGHT, WIDTH, Walk


class Batch(NamedTuple):
    clips: np.ndarray
    """float32 (walk, channel, time, 64, 44): the silhouette, then the maps, as far as the model takes them."""
    people: np.ndarray
    """Of the whole batch, over all processes."""


@dataclass(frozen=True)
class Batches:
    card: ModelCard
    sampling: Sampling
    augmentation: Augmentation
    seed: int
    walks: Sequence[Walk] | None
    """None for an endless stream of simulated strangers."""
    by_person: Sequence[Sequence[int]] = ()
    share: tuple[int, int] = (0, 1)
    """This process's rank, and the number of processes."""

    def at(self, step: int, allocate: Callable[[tuple[int, ...]], np.ndarray] | None = None) -> Batch:
        rng = np.random.default_rng([self.seed, step])
        length = self.sampling.clip_length(rng)
        positions = np.split(np.arange(self.sampling.people * self.sampling.walks), self.share[1])[self.share[0]]
        walks, people = self._draw(length, positions, rng)
        shape = (len(walks), self.card.config.channels, length, HEIGHT, WIDTH)
        clips = allocate(shape) if allocate else np.empty(shape, np.float32)
        for clip, walk, position in zip(clips, walks, positions, strict=True):
            own = np.random.default_rng([self.seed, step, 1 + position])
            Clip(walk, self.card).fill(clip, self.sampling.choose_frames(len(walk), length, own))
            self.augmentation.apply(clip, own)
        return Batch(clips, people)

    def _draw(self, length: int, positions: np.ndarray, rng: Generator) -> tuple[list[Walk], np.ndarray]:
        if self.walks is not None:
            chosen, people = self.sampling.choose_walks(self.by_person, rng)
            return [self.walks[index] for index in chosen[positions]], people
        count, each = self.sampling.people, self.sampling.walks
        arrays = zip(*simulate_strangers(rng, count, each, length, positions), strict=True)
        return [Walk(*pair, alignment="robust") for pair in arrays], np.repeat(np.arange(count), each)
