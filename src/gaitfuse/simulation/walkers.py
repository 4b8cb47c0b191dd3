"""Simulated walks: a test set of fixed people and views, or an endless stream of new people."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gaitfuse.simulation import traits
from gaitfuse.simulation.body import coco_joints, dress
from gaitfuse.simulation.camera import Camera
from gaitfuse.simulation.noise import estimate_pose, segment
from gaitfuse.simulation.scenes import describe_scenes
from gaitfuse.simulation.skeleton import pose, stride_seconds
from gaitfuse.simulation.traits import Traits
from gaitfuse.walk import Walk

VERSION = 1
"""Raised whenever a seed gives other walks than before, so that stored simulated data is made again."""
FPS = 25.0
VIEWS = (0, 45, 90, 135, 180)
CONDITIONS = ("first", "again", "changed")
"""The same outfit twice, then another."""
_OTHER_OUTFIT = 1 / 3  # the chance for each of a stranger's walks
_LABORATORY = {
    "distance": 7.0,
    "elevation": 2.0,
    "camera_roll": 0.0,
    "squeeze": 1.0,
    "aim": 0.0,
    "blur": 1.0,
    "stretch": 1.0,
    "threshold": 0.45,
    "grain": 0.03,
    "holes": 0.0,
    "camouflage": 0.0,
    "shadow": 0.0,
    "cut_off": 0.0,
    "jitter": 0.004,
}


class Footage(NamedTuple):
    """Each is (walk, frame, ...)."""

    silhouettes: np.ndarray
    keypoints: np.ndarray
    scenes: np.ndarray


def film(walks: Traits, seconds: np.ndarray, rng: Generator) -> Footage:
    """The walks at `seconds`, (walk, frame)."""
    count, length = seconds.shape
    frames = walks.rows(np.repeat(np.arange(count), length))
    skeleton, camera = pose(frames, seconds.ravel()), Camera(frames, seconds.ravel())
    masks = np.split(camera.silhouettes(dress(skeleton, frames)), count)
    # The image's edge, or something in front, hides more and more of the body towards one end of the walk.
    progress = np.linspace(-1, 1, length) * np.where(walks.cut_late, 1, -1)[:, None]
    unseen = (walks.cut_off[:, None] * (1.25 * progress - 0.25)).clip(0)
    silhouettes = np.stack([segment(masks[walk], unseen[walk], walks.rows(walk), rng) for walk in range(count)])
    keypoints = estimate_pose(
        camera.project(coco_joints(skeleton, frames))[0], camera.towards, unseen.ravel(), frames, rng
    )
    scenes = describe_scenes(frames, skeleton, camera.towards)
    return Footage(silhouettes, keypoints.reshape(count, length, 17, 3), scenes.reshape(count, length, -1))


def _draw_walks(rng: Generator, people: Traits, changed: np.ndarray) -> Traits:
    """As many walks as `changed` has flags, person by person. A flagged one is in another outfit."""
    count, each = len(changed), len(changed) // len(people.stature)
    walks = Traits(people | traits.draw_outfits(rng, count // each))
    walks = walks.rows(np.arange(count) // each).replaced(changed, traits.draw_outfits(rng, count))
    return Traits(
        walks | traits.draw_manners(rng, count) | traits.draw_cameras(rng, count) | traits.draw_flaws(rng, count)
    )


def simulate_person(number: int, seed: int = 0, frames: int = 40) -> list[Walk]:
    """One person in every condition and view. The seed is in the name, since other seeds give other people."""
    rng = np.random.default_rng([seed, number])
    labels = [(condition, view) for condition in CONDITIONS for view in VIEWS]
    walks = _draw_walks(rng, traits.draw_people(rng, 1), np.array([condition == "changed" for condition, _ in labels]))
    # As in a laboratory: fixed cameras and one segmenter, whose errors are mild.
    walks |= {name: np.full(len(labels), value) for name, value in _LABORATORY.items()}
    walks["azimuth"] = np.radians([view + rng.normal(0, 4) for _, view in labels])
    seconds = np.tile((np.arange(frames) - frames / 2) / FPS, (len(labels), 1))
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
        for silhouettes, keypoints, _, (condition, view) in zip(*film(walks, seconds, rng), labels, strict=True)
    ]


def film_people(rng: Generator, people: Traits, walks: int, frames: int, chosen: np.ndarray) -> Footage:
    """The `chosen` clips out of `walks` for each of the people, from any direction."""
    count = len(people.stature) * walks
    drawn = _draw_walks(rng, people, rng.random(count) < _OTHER_OUTFIT)
    # Evenly spaced phases, from several strides: then a few frames average to nearly what the whole walk would.
    strides = np.arange(frames) / frames + np.sort(rng.integers(-1, 1, (count, frames), endpoint=True)) - 0.5
    seconds = rng.uniform(-0.5, 0.5, (count, 1)) + stride_seconds(drawn)[:, None] * strides
    return film(drawn.rows(chosen), seconds[chosen], rng)
