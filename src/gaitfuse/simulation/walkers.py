"""Simulated data sets: fixed people, filmed from fixed views in a laboratory."""

from collections.abc import Sequence

import numpy as np

from gaitfuse.simulation import outfits, population, recording
from gaitfuse.simulation.config import FPS, Laboratory
from gaitfuse.simulation.rendering import render
from gaitfuse.simulation.traits import Traits
from gaitfuse.walk import Walk

VIEWS = (0, 45, 90, 135, 180)
CONDITIONS = ("first", "again", "changed")
"""The same outfit twice, then another."""


def simulate_person(number: int, seed: int = 0, frames: int = 40, views: Sequence[int] = VIEWS) -> list[Walk]:
    """One person in every condition and view. The seed is in the name, since other seeds give other people."""
    rng = np.random.default_rng([seed, number])
    labels = [(condition, view) for condition in CONDITIONS for view in views]
    count, changed = len(labels), np.array([condition == "changed" for condition, _ in labels])
    usual = np.zeros(count, int)
    walks = Traits(population.sample_people(rng, 1) | outfits.sample_hair(rng, 1)).rows(usual)
    for sample in (outfits.sample_tops, outfits.sample_bottoms):
        walks |= sample(rng, 1).rows(usual).replaced(changed, sample(rng, count))
    for sample in (population.sample_walk_variations, outfits.sample_luggage):
        walks |= sample(rng, count)
    azimuths = np.radians([view + rng.normal(0, Laboratory.view_error_degrees) for _, view in labels])
    for sample in (recording.sample_cameras, recording.sample_segmenters, recording.sample_pose_models):
        walks |= sample(rng, count)
    walks |= recording.sample_mishaps(rng, walks.ragged)
    walks |= {name: np.full_like(walks[name], value) for name, value in Laboratory.traits.items()}
    walks["azimuth"] = azimuths
    footage = render(walks.without(Laboratory.absent), np.tile((np.arange(frames) - frames / 2) / FPS, (count, 1)), rng)
    name = f"sim{seed}-{number:04d}"
    return [
        Walk(
            silhouettes,
            keypoints,
            name,
            condition,
            f"{view:03d}",
            f"simulated/{name}/{condition}/{view:03d}",
            np.arange(frames),
            FPS,
            "robust",
        )
        for silhouettes, keypoints, _, (condition, view) in zip(*footage, labels, strict=True)
    ]
