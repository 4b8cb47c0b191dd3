"""Training batches. Each follows from the seed and the step alone, which makes resuming and sharding exact."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gaitfuse.inference.clips import Clip
from gaitfuse.models.card import ModelCard
from gaitfuse.simulation.traits import sample_people, standardise
from gaitfuse.simulation.walkers import render_clips
from gaitfuse.training.augment import Augmentation
from gaitfuse.training.sampling import Sampling
from gaitfuse.walk import HEIGHT, WIDTH, Walk


class Batch(NamedTuple):
    clips: np.ndarray
    """float32 (walk, channel, time, 64, 44): the silhouette, then the maps, as far as the model takes them."""
    people: np.ndarray
    """Of the whole batch, over all processes."""
    traits: np.ndarray | None = None
    """(person, trait) where the people are simulated, and so known exactly."""
    scenes: np.ndarray | None = None
    """(walk, time, number) likewise, of this process's clips."""


@dataclass(frozen=True)
class Batches:
    card: ModelCard
    sampling: Sampling
    augmentation: Augmentation
    seed: int
    walks: Sequence[Walk] | None
    """None for an endless stream of simulated strangers."""
    by_person: Sequence[np.ndarray] = ()
    share: tuple[int, int] = (0, 1)
    """This process's rank, and the number of processes."""

    def at(self, step: int, allocate: Callable[[tuple[int, ...]], np.ndarray] | None = None) -> Batch:
        rng = np.random.default_rng([self.seed, step])
        length = self.sampling.clip_length(rng)
        positions = np.split(np.arange(self.sampling.people * self.sampling.walks), self.share[1])[self.share[0]]
        walks, people, traits, scenes = self._draw(length, positions, rng)
        shape = (len(walks), self.card.config.channels, length, HEIGHT, WIDTH)
        clips = allocate(shape) if allocate else np.empty(shape, np.float32)
        for clip, walk, position in zip(clips, walks, positions, strict=True):
            own = np.random.default_rng([self.seed, step, 1 + int(position)])
            frames = slice(None) if self.walks is None else self.sampling.choose_frames(len(walk), length, own)
            Clip(walk, self.card).fill(clip, frames)
            self.augmentation.apply(clip, own)
        return Batch(clips, people, traits, scenes)

    def _draw(
        self, length: int, positions: np.ndarray, rng: Generator
    ) -> tuple[list[Walk], np.ndarray, np.ndarray | None, np.ndarray | None]:
        if self.walks is not None:
            chosen, people = self.sampling.choose_walks(self.by_person, rng)
            return [self.walks[index] for index in chosen[positions]], people, None, None
        strangers, each = sample_people(rng, self.sampling.people), self.sampling.walks
        silhouettes, keypoints, scenes = render_clips(rng, strangers, each, length, positions)
        walks = [Walk(*pair, alignment="robust") for pair in zip(silhouettes, keypoints, strict=True)]
        return walks, np.repeat(np.arange(self.sampling.people), each), standardise(strangers), scenes
