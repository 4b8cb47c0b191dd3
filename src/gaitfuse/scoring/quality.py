"""Whether a walk is evidence of who someone is: a whole, upright person who is walking."""

from collections.abc import Collection
from typing import NamedTuple

from gaitfuse.walk import Walk

MIN_FRAMES = 5


class Assessment(NamedTuple):
    walk: Walk
    """What to embed."""
    problem: str | None
    """Why the walk cannot be judged."""


def assess_walk(walk: Walk, modalities: Collection[str] = ("silhouettes", "keypoints")) -> Assessment:
    """Only `modalities` are looked at, so that a fault in what a model does not read refuses nothing."""
    if len(walk) < MIN_FRAMES:
        return Assessment(walk, f"only {len(walk)} frames: less than one step")
    arrays = [getattr(walk, name) for name in walk.modalities if name in modalities]
    return Assessment(walk, "nothing moves" if any((array == array[0]).all() for array in arrays) else None)


def walk_problem(walk: Walk) -> str | None:
    """A plain reason why the walk cannot be judged, or None."""
    return assess_walk(walk).problem
