"""Poses as bare numbers: `.npy` files, pickles, and the text files of YOLO, Gait3D and GREW."""

from pathlib import Path

import numpy as np

from gaitfuse.errors import GaitfuseError
from gaitfuse.io.arrays import read_array
from gaitfuse.io.joints import JOINT_COUNTS
from gaitfuse.io.pose_formats.detections import Detections, require_confidences, with_confidence

# For each length of a flat row, the numbers before its joints: two sizes (GREW), or a box and its score (CCGR).
_LEADING_NUMBERS = {51: 0, 53: 2, 54: 0, 56: 5}


def is_pose_array(array: np.ndarray) -> bool:
    if array.ndim == 2:
        return array.shape[1] in _LEADING_NUMBERS
    return array.ndim == 3 and array.shape[2] in (2, 3, 4) and 14 <= array.shape[1] <= max(JOINT_COUNTS)


def read_pose_array(path: Path) -> Detections:
    array = read_array(path)
    if array.ndim == 2 and array.shape[1] in _LEADING_NUMBERS:
        array = array[:, _LEADING_NUMBERS[array.shape[1]] :].reshape(len(array), -1, 3)
    elif array.ndim == 2:  # one frame
        array = array[None]
    if not is_pose_array(array):
        raise GaitfuseError(f"{path}: holds an array of {array.shape}, and poses are (frames, joints, 2 or 3)")
    poses = with_confidence(array) if array.shape[2] == 2 else array[..., [0, 1, -1]].astype(np.float32)
    if array.shape[2] == 3:
        require_confidences(poses, path)
    known_orders = ("coco", "openpose18") if path.suffix.lower() == ".pkl" else ()  # OpenGait's format
    return Detections(poses, np.arange(len(poses)), len(poses), known_orders)


def read_pose_lines(text: str, path: Path) -> Detections:
    """One frame, with a line for each person."""
    rows = [np.array(cells, np.float32) for line in text.splitlines() if (cells := line.replace(",", " ").split())]
    poses, track_ids = [], []
    for row in rows:
        # YOLO writes a class and a box, the joints, then perhaps the box's confidence and a track's id.
        if len(row) == 53:  # Gait3D and GREW: two sizes, then the joints
            pose, after = row[2:].reshape(17, 3), row[:0]
        elif len(row) in (56, 57, 58):
            pose, after = row[5:56].reshape(17, 3), row[56:]
        elif len(row) in (39, 40, 41):
            pose, after = with_confidence(row[5:39].reshape(17, 2)), row[39:]
        else:
            raise GaitfuseError(f"{path}: has {len(row)} numbers a line, which is neither YOLO-pose nor Gait3D or GREW")
        poses.append(pose)
        track_ids.append(str(after[-1]) if len(after) and after[-1] >= 1 else "")
    return Detections(poses, np.zeros(len(poses), np.int64), known_orders=("coco",), track_ids=track_ids)
