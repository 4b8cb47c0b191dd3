"""What every pose format is read to, and the parts of a pose that the formats share."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gaitfuse.errors import GaitfuseError
from gaitfuse.io.joints import JOINT_COUNTS

CONFIDENCE_WORDS = (
    *("visibility", "confidence", "score", "likelihood", "probability", "visible", "conf", "vis", "prob"),
    *("certainty", "reliability", "accuracy", "presence", "v", "c", "s", "p"),
)
"""Where a joint has several, the first is used."""
FEWEST_NAMED_JOINTS = 6  # that must be recognised for a file's joints to be read by name


class Detections(NamedTuple):
    poses: Sequence[np.ndarray] | np.ndarray
    """(joints, 3) for each person in each frame: x, y, confidence."""
    numbers: np.ndarray
    """Each pose's frame."""
    positions: int | None = None
    """Where the file has no frame numbers, how many frames it lists; `numbers` are then places in that list."""
    known_orders: tuple[str, ...] = ()
    """Joint orders that the format guarantees."""
    named: bool = False
    """The joints had names, and have been put in COCO's order."""
    track_ids: Sequence[str] | None = None
    recordings: Sequence[str] | None = None
    """The video, trial or subject that each pose belongs to."""
    image_size: tuple[float, float] | None = None
    unused: tuple[str, ...] = ()
    """Columns and keys that were not understood."""


def with_confidence(points: np.ndarray, confidences: np.ndarray | None = None) -> np.ndarray:
    """(..., 2) points as (..., 3) joints. A joint for which the file gives no confidence is certain."""
    joints = np.ones((*points.shape[:-1], 3), np.float32)
    joints[..., :2] = points
    if confidences is not None:
        joints[..., 2] = np.where(np.isnan(confidences), 1, confidences)
    return joints


def numbered_joints(numbers: Sequence[int], source: Path) -> tuple[list[int], int]:
    """Joints' numbers, which may start at 1, as indices; and how many joints the skeleton has."""
    if max(numbers) > max(JOINT_COUNTS):
        raise GaitfuseError(f"{source}: has a joint number {max(numbers)}, which no known skeleton has")
    first = int(min(numbers) > 0 and max(numbers) in JOINT_COUNTS)
    return [number - first for number in numbers], max(numbers) + 1 - first


def three_dimensional_error(source: Path) -> GaitfuseError:
    return GaitfuseError(f"{source}: holds 3D poses (x, y, depth); gait needs 2D keypoints in the image")


def require_confidences(poses: np.ndarray, source: Path) -> None:
    """Refuse (..., 3) joints whose unlabelled third number is a depth."""
    joints = poses[np.isfinite(poses).all(-1) & (poses[..., 0] != poses[..., 1])]  # placeholders say nothing
    if not len(joints):
        return
    third = joints[:, 2]
    in_metres = np.mean(third > 1.5) > 0.5 and np.mean(np.abs(joints[:, :2]) < 5) > 0.9
    is_negative = (third < -0.01) & (third != -1)
    if in_metres or np.mean(is_negative) > 0.1 or np.mean(third > 115) > 0.05:
        raise GaitfuseError(
            f"{three_dimensional_error(source)}. If the third numbers are confidences, scale them to 0 to 1"
        )
