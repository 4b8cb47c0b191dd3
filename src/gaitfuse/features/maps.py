"""Skeleton maps: a picture of a pose's joints and one of its limbs, drawn when needed and never stored."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gaitfuse.errors import GaitfuseError, get_choice
from gaitfuse.features import opengait_maps, paper_maps
from gaitfuse.features.skeleton import clean_keypoints
from gaitfuse.walk import JOINTS


class MapStyle(NamedTuple):
    """Two steps, because placing may need the whole walk while drawing needs only the frames in use."""

    place: Callable[[np.ndarray], np.ndarray]
    """Keypoints (frames, 17, 3) in any coordinates, to the canvas."""
    draw: Callable[[np.ndarray], np.ndarray]
    """Placed keypoints to float32 (frames, 2, 64, 44)."""


MAP_STYLES = {
    "paper": MapStyle(lambda keypoints: paper_maps.place(clean_keypoints(keypoints)), paper_maps.draw),
    "opengait": MapStyle(opengait_maps.place, opengait_maps.draw),
}


def skeleton_maps(keypoints: np.ndarray, style: str = "paper") -> np.ndarray:
    """COCO-17 keypoints (frames, 17, 3) as float32 (frames, 2, 64, 44).

    `"paper"` is GaitMAFF's equations 1 and 2: joints first, contributions summed.
    `"opengait"` is what OpenGait's checkpoints expect: limbs first, the maximum of the contributions, from 0 to 1.
    """
    place, draw = get_choice(MAP_STYLES, style, "map style")
    keypoints = np.asarray(keypoints, np.float32)
    if keypoints.shape[1:] != (JOINTS, 3):
        raise GaitfuseError(f"keypoints must be (frames, 17, 3), not {keypoints.shape}")
    return draw(place(keypoints))
