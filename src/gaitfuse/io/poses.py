"""One person's COCO-17 keypoints from a pose file, or from a folder with a file for each frame."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gaitfuse.errors import GaitfuseError, format_list, wrap_errors
from gaitfuse.features.skeleton import clean_keypoints
from gaitfuse.files import list_directory
from gaitfuse.io.joints import as_coco
from gaitfuse.io.numbering import frame_numbers
from gaitfuse.io.pose_formats import POSE_READERS, Detections, read_detections
from gaitfuse.io.pose_formats import is_pose_array as _is_pose_stack
from gaitfuse.io.pose_tracking import follow_one
from gaitfuse.walk import MAX_FRAMES

POSE_SUFFIXES = tuple(POSE_READERS)
_MOST_PEOPLE = 500  # in one frame


class Poses(NamedTuple):
    numbers: np.ndarray
    keypoints: np.ndarray
    by_position: bool
    """The file has no frame numbers, so `numbers` are positions in it."""
    notes: list[str]


def frame_files(folder: Path) -> list[Path]:
    """The files of a folder that could each hold one frame's poses."""
    names = [entry.name for entry in list_directory(folder) if entry.name.lower().endswith((".json", ".txt"))]
    numbered = [name for name in names if any(map(str.isdigit, name)) and not name.endswith("_3d_pose.txt")]
    return [folder / name for name in numbered]


def is_pose_array(array: np.ndarray) -> bool:
    return _is_pose_stack(array) or (array.ndim == 2 and array.shape[1] in (51, 53, 54, 56))


def may_hold_poses(file: Path) -> bool:
    """Whether a JSON file or a table seems to hold poses. Notes and metadata lie beside masks too."""
    if file.suffix.lower() not in (".json", ".csv"):
        return False
    if any(map(str.isdigit, file.stem)):
        return True
    with wrap_errors(file, "cannot be read", OSError), file.open("rb") as opened:
        start = opened.read(4096)
    return b"keypoint" in start or b"[[" in b"".join(start.split()) or start.partition(b"\n")[0].count(b",") >= 33


def read_pose_tracks(
    path: Path, joints: str | None = None, image_size: tuple[int, int] | None = None, *, one_walk: bool = False
) -> list[Poses]:
    """Each continuous walk in a pose file or folder. With `one_walk`, a benchmark vouches that it is one."""
    return [read_poses(path, joints, image_size)]


def read_poses(path: Path, joints: str | None = None, image_size: tuple[int, int] | None = None) -> Poses:
    if not path.exists():
        raise GaitfuseError(f"{path}: does not exist")
    notes: list[str] = []
    found = _read_folder(path, notes) if path.is_dir() else read_detections(path)
    count = len(found.joints)
    if len({len(pose) for pose in found.joints}) > 1:
        raise GaitfuseError(f"{path}: its poses differ in their number of joints")
    if found.numbers is None:
        numbers = np.arange(count) if found.by_position else np.zeros(count, np.int64)
    else:
        numbers = np.asarray(found.numbers, np.int64)
    if not count or not (poses := clean_keypoints(np.asarray(found.joints)))[..., 2].any():
        raise GaitfuseError(f"{path}: shows nobody")
    per_frame = np.unique(numbers, return_counts=True)[1]
    if len(per_frame) > MAX_FRAMES or per_frame.max() > _MOST_PEOPLE:
        raise GaitfuseError(f"{path}: is past the limit of {MAX_FRAMES:,} frames or {_MOST_PEOPLE} people in a frame")
    if found.fractions:
        if image_size is None:
            raise GaitfuseError(f"{path}: its coordinates are fractions of the image; give `image_size`")
        poses[..., :2] *= np.array(image_size, np.float32)
    poses = as_coco(poses, found.settled, joints, path)
    rows = np.argsort(numbers, kind="stable")
    rows = rows[poses[rows, :, 2].any(1)]
    if not len(rows):
        raise GaitfuseError(f"{path}: shows nobody")
    rows = rows[follow_one(poses[rows], numbers[rows])]
    return Poses(numbers[rows], poses[rows], found.by_position, notes)


def _read_folder(folder: Path, notes: list[str]) -> Detections:
    files = frame_files(folder)
    if not files:
        raise GaitfuseError(f"{folder}: has no numbered .json or .txt pose files")
    joints: list[np.ndarray] = []
    numbers, unreadable, sample = [], [], Detections([])
    for file, number in zip(files, frame_numbers([file.stem for file in files], folder), strict=True):
        try:
            frame = read_detections(file)
        except GaitfuseError as error:
            unreadable.append(str(error))
            continue
        if frame.by_position or (frame.numbers is not None and len(set(frame.numbers)) > 1):
            raise GaitfuseError(f"{folder}: {file.name} is a whole walk, not one frame; name the file itself")
        joints += list(frame.joints)
        numbers += [number] * len(frame.joints)
        sample = frame if len(frame.joints) else sample
    if len(unreadable) == len(files):
        raise GaitfuseError(unreadable[0])
    if unreadable:
        notes.append(f"{len(unreadable)} pose files were skipped: {format_list(unreadable, 2)}")
    return sample._replace(joints=joints, numbers=numbers)
