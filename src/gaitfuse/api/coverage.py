"""What each enrolled person has, and what would help to recognise them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from gaitfuse.errors import format_list
from gaitfuse.features.skeleton import clean_keypoints
from gaitfuse.gallery.file import EnrolledWalk
from gaitfuse.names import Spellings
from gaitfuse.walk import Walk

_SHOULDERS, _HIPS = [5, 6], [11, 12]  # left, then right
_MAX_SIDE_WIDTH, _MIN_FRONTAL_WIDTH = 0.25, 0.6  # of the shoulders, over the trunk's length


@dataclass(frozen=True)
class Coverage:
    person: str
    walks: int
    cameras: list[str]
    missing: list[str]
    """What to add, such as "a second walk"."""
    first_walk: int


def coverage(walks: Sequence[EnrolledWalk]) -> list[Coverage]:
    """Everyone's, by name. `walks` are all of a gallery's."""
    spelling, people = Spellings(), defaultdict[str, list[EnrolledWalk]](list)
    cameras = {name: spelling(name) for name in dict.fromkeys(walk.camera for walk in walks) if name}
    for walk in walks:
        people[walk.person].append(walk)
    found = []
    for person, own in sorted(people.items()):
        seen_on = {cameras[walk.camera] for walk in own if walk.camera}
        missing = ["a second walk"] if len(own) == 1 else []
        if others := sorted(set(cameras.values()) - seen_on):
            missing.append(f"a walk on {format_list(others, 3)}")
        if not all(walk.consent for walk in own):
            missing.append("a consent note")
        found.append(Coverage(person, len(own), sorted(seen_on), missing, own[0].number))
    return found


def missing_directions(directions: Collection[str | None]) -> list[str]:
    return ["a walk in another direction"] if len(set(directions)) == 1 and None not in directions else []


def direction(walk: Walk) -> str | None:
    """Roughly where the camera sees the walker from. Only keypoints show it."""
    if walk.keypoints is None:
        return None
    poses = clean_keypoints(walk.keypoints)
    poses = poses[(poses[:, _SHOULDERS + _HIPS, 2] > 0).all(1)]
    if not len(poses):
        return None
    shoulders, hips = poses[:, _SHOULDERS, :2], poses[:, _HIPS, :2]
    trunk = np.linalg.norm(shoulders.mean(1) - hips.mean(1), axis=1).clip(1e-6)
    width = float(np.median((shoulders[:, 0, 0] - shoulders[:, 1, 0]) / trunk))
    if abs(width) < _MAX_SIDE_WIDTH:
        return "from the side"
    side = "from the front" if width > 0 else "from behind"
    return side if abs(width) > _MIN_FRONTAL_WIDTH else f"at an angle {side}"
