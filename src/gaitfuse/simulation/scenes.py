"""What a simulated frame shows besides who it is. A network that must tell it learns sooner what to discount."""

import numpy as np

from gaitfuse.simulation.skeleton import SIDES, Skeleton, point
from gaitfuse.simulation.traits import Traits

_OF_THE_WALK = (
    *("camera_roll", "aim", "threshold", "blur"),
    *("padding", "slack", "hem", "trousers", "cuffs", "hair", "long_hair", "hood", "backpack"),
    "hurry",
)
SCENE_NUMBERS = 5 + 3 + 30 + len(_OF_THE_WALK)


def describe_scenes(frames: Traits, skeleton: Skeleton, towards_camera: np.ndarray) -> np.ndarray:
    """(frame, `SCENE_NUMBERS`): the view, the pose, the segmenter and the outfit."""
    forwards, left, _ = towards_camera.T
    view = np.c_[towards_camera, forwards**2 - left**2, forwards * left]  # the last two are alike from either side
    limbs = np.stack([skeleton.elbows, skeleton.wrists, skeleton.knees, skeleton.ankles, skeleton.toes], 1)
    outwards = (limbs - skeleton.pelvis[:, None, None]) * point(1, SIDES, 1)  # (frame, joint, side, axis)
    apart = outwards[:, :, 0] - outwards[:, :, 1]
    pose = np.dstack([outwards.sum(2), np.abs(apart[..., ::2]), apart[..., 0]]).reshape(len(limbs), -1)
    numbers = view, skeleton.head - skeleton.pelvis, pose, *(frames[name] for name in _OF_THE_WALK)
    return np.column_stack(numbers).astype(np.float32)
