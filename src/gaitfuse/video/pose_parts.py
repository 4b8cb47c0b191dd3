"""One person's mask and keypoints from separate models, either of which may be the user's own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gaitfuse.errors import GaitfuseError
from gaitfuse.features.robust_alignment import full_range
from gaitfuse.video.pose_model import Person, PoseModel, Square
from gaitfuse.walk import JOINTS

Segmenter = Callable[[np.ndarray, np.ndarray], np.ndarray | None]
"""From an RGB image and a person's box (left, top, right, bottom) to their mask, (height, width) as the image is."""
PoseEstimator = Callable[[np.ndarray, np.ndarray], np.ndarray | None]
"""From an RGB image and a person's box to their COCO-17 keypoints, (17, 3): x and y in pixels, and confidence."""

_MASK_SIDE = 256
_BOX_MARGIN = np.array([-0.15, -0.05, 0.15, 0.05])  # in body heights, for limbs that moved since the last frame


@dataclass(frozen=True)
class PoseParts:
    """`pose_model` gives whatever the other two do not. Each returns None where it finds nobody."""

    pose_model: PoseModel | None
    segmenter: Segmenter | None
    pose_estimator: PoseEstimator | None

    def __call__(self, image: np.ndarray, square: Square, expected: np.ndarray) -> Person | None:
        mask = keypoints = next_square = None
        if self.pose_model is not None:
            if (person := self.pose_model(image, square)) is None:
                return None
            mask, keypoints, next_square = person
        box = (expected + _BOX_MARGIN * (expected[3] - expected[1])).clip(0, np.tile(image.shape[1::-1], 2))
        if (self.segmenter or self.pose_estimator) and (box[2:] - box[:2]).min() < 2:
            return None
        if self.segmenter is not None:
            mask = _mask_in_square(self.segmenter(image, box), image, square)
        if self.pose_estimator is not None:
            keypoints = _checked_keypoints(self.pose_estimator(image, box))
        if mask is None or keypoints is None or not mask.any():
            return None
        if next_square is None:
            rows, columns = np.nonzero(mask)
            extent = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
            next_square = Square.around_box(extent * square.side / len(mask) + np.tile(square[:2], 2))
        return Person(mask, keypoints, next_square)


def _mask_in_square(mask: np.ndarray | None, image: np.ndarray, square: Square) -> np.ndarray | None:
    if mask is None:
        return None
    if np.shape(mask) != image.shape[:2]:
        raise GaitfuseError(
            f"`segmenter` must give a mask of the image's size, {image.shape[:2]}, not {np.shape(mask)}"
        )
    return (square.cut(full_range(np.asarray(mask)), _MASK_SIDE) > 127).view(np.uint8)


def _checked_keypoints(keypoints: np.ndarray | None) -> np.ndarray | None:
    if keypoints is None:
        return None
    if np.shape(keypoints) != (JOINTS, 3):
        raise GaitfuseError(f"`pose_estimator` must give COCO-17 keypoints, (17, 3), not {np.shape(keypoints)}")
    keypoints = np.asarray(keypoints, np.float32)
    return np.where(np.isfinite(keypoints).all(1, keepdims=True), keypoints, np.float32(0))
