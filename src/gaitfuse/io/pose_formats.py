"""Pose files as estimators and data sets write them, each to the same list of detections."""

import csv
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gaitfuse.errors import GaitfuseError, wrap_errors
from gaitfuse.io.arrays import read_array
from gaitfuse.io.numbering import frame_numbers


class Detections(NamedTuple):
    joints: Sequence[np.ndarray] | np.ndarray
    """(joints, 3) for each person seen: x, y, confidence."""
    numbers: Sequence[int] | np.ndarray | None = None
    """Each one's frame. None where the file is a single frame, or with `by_position`."""
    by_position: bool = False
    """One detection for each frame, in order, and no numbers."""
    settled: tuple[str, ...] = ()
    """Joint orders that the format vouches for."""
    fractions: bool = False
    """Coordinates are fractions of the image's width and height."""


def read_detections(path: Path) -> Detections:
    reader = POSE_READERS.get(path.suffix.lower())
    if reader is None:
        raise GaitfuseError(f"{path}: pose files end in {', '.join(POSE_READERS)}")
    damage = (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError, csv.Error)
    with wrap_errors(path, "is not a pose file that can be read", *damage), np.errstate(over="ignore"):
        return reader(path)


def _triples(flat: Any) -> np.ndarray:
    return np.array(flat, np.float32).reshape(-1, 3)


def _with_confidence(points: np.ndarray) -> np.ndarray:
    """Where a file has none, a joint is certain unless it is at the origin, as missing ones are."""
    return np.concatenate([points, (points != 0).any(-1, keepdims=True)], -1, dtype=np.float32)


def _three_dimensional(path: Path) -> GaitfuseError:
    return GaitfuseError(f"{path}: holds 3D poses (x, y, depth); gait needs 2D keypoints in the image")


def _json(path: Path) -> Detections:
    content = json.loads(path.read_bytes())
    if isinstance(content, dict) and "people" in content:
        people = (person.get("pose_keypoints_2d", person.get("pose_keypoints")) for person in content["people"])
        return Detections([_triples(person) for person in people], settled=("openpose18",))
    if isinstance(content, dict) and "instance_info" in content:
        return _mmpose(content["instance_info"], path)
    if not isinstance(content, list):
        raise GaitfuseError(f"{path}: is not the JSON of OpenPose, AlphaPose or MMPose")
    if not content:
        return Detections([])
    if isinstance(content[0], list):
        return _array(np.array(content, np.float32), path)
    return _alphapose(content, path) if "image_id" in content[0] else _mmpose(content, path)


def _alphapose(people: list[dict[str, Any]], path: Path) -> Detections:
    images = list(dict.fromkeys(str(person["image_id"]) for person in people))
    numbers = dict(zip(images, frame_numbers([Path(image).stem for image in images], path), strict=True))
    joints = [_triples(person["keypoints"]) for person in people]
    return Detections(joints, [numbers[str(person["image_id"])] for person in people], settled=("coco", "halpe"))


def _mmpose(frames: list[dict[str, Any]], path: Path) -> Detections:
    one_image = bool(frames) and "instances" not in frames[0]
    joints, numbers = [], []
    frames = [{"frame_id": 0, "instances": frames}] if one_image else frames
    for frame in frames:
        for person in frame["instances"]:
            points = np.array(person["keypoints"], np.float32)
            if points.shape[-1] == 3:
                raise _three_dimensional(path)
            pose = _with_confidence(points.reshape(len(points), 2))
            pose[:, 2] = person.get("keypoint_scores", pose[:, 2])
            joints.append(pose)
            numbers.append(int(frame["frame_id"]))
    return Detections(joints, None if one_image else numbers, settled=("halpe", "wholebody"))


def _text(path: Path) -> Detections:
    rows = [np.array(line.replace(",", " ").split(), np.float32) for line in path.read_text("utf-8-sig").splitlines()]
    rows = [row for row in rows if len(row)]
    width = len(rows[0]) if rows else 53
    if width == 53:  # Gait3D and GREW: two sizes, then the joints
        return Detections([_triples(row[2:]) for row in rows], settled=("coco",))
    # YOLO: a class and a box, the joints, then perhaps the box's confidence and a track's number.
    if width in (56, 57, 58):
        joints = [_triples(row[5:56]) for row in rows]
    elif width in (39, 40, 41):
        joints = [_with_confidence(row[5:39].reshape(17, 2)) for row in rows]
    else:
        raise GaitfuseError(f"{path}: has {width} numbers a line, which is neither YOLO-pose nor Gait3D or GREW")
    seen = [pose * (pose[:, :2] != 0).any(1, keepdims=True) for pose in joints]  # YOLO moves doubtful joints to 0, 0
    return Detections(seen, settled=("coco",), fractions=True)


def _table(path: Path) -> Detections:
    """A row for each frame, with columns such as `L0_x`, `x0` or `nose.visibility`, as MediaPipe's users save it."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = [row for row in csv.reader(file) if any(row)] or [[]]
    words = [set(re.findall("[a-z]+", name.lower())) for name in header]
    if not rows or not any("x" in own for own in words):
        raise GaitfuseError(
            f"{path}: is neither a manifest (rows under person and silhouettes, poses or video) "
            "nor a table of poses (rows under each joint's x and y)"
        )
    values = np.array([[cell.strip() or "nan" for cell in row] + ["nan"] * (len(header) - len(row)) for row in rows])

    def columns(*names: str) -> np.ndarray:
        return values[:, [index for index, own in enumerate(words) if own & set(names)]].astype(np.float32)

    points, confidence = (
        np.stack([columns("x"), columns("y")], -1),
        columns("visibility", "vis", "v", "confidence", "conf", "score"),
    )
    joints = np.dstack([points, confidence]) if confidence.shape == points.shape[:2] else _with_confidence(points)
    frames = columns("frame")
    numbers = frames[:, 0].astype(np.int64) if frames.size and np.isfinite(frames[:, 0]).all() else None
    return Detections(joints, numbers, numbers is None, ("mediapipe",), _are_fractions(joints))


def is_pose_array(array: np.ndarray) -> bool:
    return array.ndim == 3 and array.shape[2] in (2, 3, 4) and 14 <= array.shape[1] <= 136


def _are_fractions(joints: np.ndarray) -> bool:
    return bool(np.mean(np.abs(np.nan_to_num(joints[..., :2])) > 2) < 0.01)


def _array(array: np.ndarray, path: Path) -> Detections:
    if array.ndim == 2 and array.shape[1] == 56:  # CCGR: a box and its confidence come first
        array = array[:, 5:]
    if array.ndim == 2 and array.shape[1] in (51, 53, 54):  # flat rows, from some converters
        array = array[:, array.shape[1] % 3 :].reshape(len(array), -1, 3)
    one_frame = array.ndim == 2
    array = array[None] if one_frame else array
    if not is_pose_array(array):
        raise GaitfuseError(f"{path}: holds an array of {array.shape}, and poses are (frames, joints, 2 or 3)")
    joints = _with_confidence(array) if array.shape[2] == 2 else array[..., [0, 1, -1]].astype(np.float32)
    confidence = np.nan_to_num(joints[..., 2])
    if confidence.size and (np.mean(confidence < -0.01) > 0.1 or np.median(confidence) > 10):
        raise GaitfuseError(f"{_three_dimensional(path)}. If the third numbers are confidences, scale them to 0 to 1")
    if path.suffix.lower() == ".pkl":  # OpenGait's format
        return Detections(joints, by_position=True, settled=("coco", "openpose18"))
    return Detections(joints, by_position=not one_frame, fractions=_are_fractions(joints))


POSE_READERS: dict[str, Callable[[Path], Detections]] = {
    ".json": _json,
    ".txt": _text,
    ".csv": _table,
    ".npy": lambda path: _array(read_array(path), path),
    ".pkl": lambda path: _array(read_array(path), path),
}
