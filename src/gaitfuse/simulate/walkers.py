"""Simulated walks: a test set of fixed people and views, or an endless stream of new people."""

import numpy as np
from numpy.random import Generator

from gaitfuse.simulate import traits
from gaitfuse.simulate.body import coco_joints, dress
from gaitfuse.simulate.camera import Camera
from gaitfuse.simulate.sensing import estimate_pose, segment
from gaitfuse.simulate.skeleton import pose
from gaitfuse.simulate.traits import Traits
from gaitfuse.walk import Walk

FPS = 25.0
VIEWS = (0, 45, 90, 135, 180)
CONDITIONS = ("first", "again", "changed")
"""The same outfit twice, then another."""
_LABORATORY = {
    "distance": 7.0,
    "elevation": 2.0,
    "camera_roll": 0.0,
    "squeeze": 1.0,
    "blur": 1.0,
    "stretch": 1.0,
    "threshold": 0.45,
    "grain": 0.03,
    "holes": 0.0,
    "shadow": 0.0,
    "cut_off": 0.0,
    "jitter": 0.004,
}


def film(walks: Traits, seconds: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Silhouettes (walk, frame, 64, 44) and keypoints (walk, frame, 17, 3) at `seconds`, (walk, frame)."""
    count, length = seconds.shape
    frames = walks.rows(np.repeat(np.arange(count), length))
    skeleton, camera = pose(frames, seconds.ravel()), Camera(frames, seconds.ravel())
    masks = np.split(camera.silhouettes(dress(skeleton, frames)), count)
    silhouettes = np.stack([segment(masks[walk], walks.rows(walk), rng) for walk in range(count)])
    keypoints = estimate_pose(camera.project(coco_joints(skeleton, frames))[0], camera.towards, frames, rng)
    return silhouettes, keypoints.reshape(count, length, 17, 3)


def _draw_walks(rng: Generator, people: int, changed: np.ndarray) -> Traits:
    """As many walks as `changed` has flags, person by person. A flagged one is in another outfit."""
    count = len(changed)
    walks = Traits(traits.draw_people(rng, people) | traits.draw_outfits(rng, people))
    walks = walks.rows(np.repeat(np.arange(people), count // people)).replaced(changed, traits.draw_outfits(rng, count))
    return Traits(
        walks | traits.draw_manners(rng, count) | traits.draw_cameras(rng, count) | traits.draw_flaws(rng, count)
    )


def simulate_person(number: int, seed: int = 0, frames: int = 40) -> list[Walk]:
    """One person in every condition and view. The seed is in the name, since other seeds give other people."""
    rng = np.random.default_rng([seed, number])
    labels = [(condition, view) for condition in CONDITIONS for view in VIEWS]
    walks = _draw_walks(rng, 1, np.array([condition == "changed" for condition, _ in labels]))
    # As in a laboratory: fixed cameras and one segmenter, whose errors are mild.
    walks |= {name: np.full(len(labels), value) for name, value in _LABORATORY.items()}
    walks["azimuth"] = np.radians([view + rng.normal(0, 4) for _, view in labels])
    seconds = np.tile((np.arange(frames) - frames / 2) / FPS, (len(labels), 1))
    name = f"sim{seed}-{number:04d}"
    return [
        Walk(
            *arrays,
            name,
            condition,
            f"{view:03d}",
            f"simulated/{name}/{condition}/{view:03d}",
            np.arange(frames),
            FPS,
            "robust",
        )
        for *arrays, (condition, view) in zip(*film(walks, seconds, rng), labels, strict=True)
    ]


def simulate_strangers(
    rng: Generator, people: int, walks: int, frames: int, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `chosen` of `people` × `walks` clips of people who never come again. Each spans about a stride."""
    count = people * walks
    drawn = _draw_walks(rng, people, rng.random(count) < 0.15)
    moments = (np.arange(frames) + rng.uniform(-0.3, 0.3, (count, frames))) / frames - 0.5
    seconds = rng.uniform(-1, 1, (count, 1)) + rng.uniform(1.0, 1.4, (count, 1)) * moments
    return film(drawn.rows(chosen), seconds[chosen], rng)
