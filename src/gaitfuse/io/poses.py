"""The walks in a pose file, or in a folder with a file for each frame, as COCO-17 keypoints."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gaitfuse.errors import GaitfuseError, format_list, wrap_errors
from gaitfuse.features.skeleton import HEATMAP_PEAK, clean_keypoints
from gaitfuse.files import list_directory
from gaitfuse.io.joints import as_coco
from gaitfuse.io.numbering import frame_numbers
from gaitfuse.io.pose_coordinates import are_fractions, find_placeholders, to_pixels
from gaitfuse.io.pose_formats import POSE_READERS, read_detections
from gaitfuse.io.pose_formats.arrays import is_pose_array as is_pose_array
from gaitfuse.io.pose_formats.detections import Detections
from gaitfuse.io.pose_formats.tables import find_header
from gaitfuse.io.pose_tracking import find_walks
from gaitfuse.walk import MAX_FRAMES

POSE_SUFFIXES = tuple(POSE_READERS)
_MAX_PEOPLE = 500  # in one frame
_MAX_UNLABELLED_PEOPLE = 5  # a longer list in a frame's file is a walk's frames
_SIGNS_OF_POSES = re.compile(r'keypoint|landmark|"joints"|"people"|"bodies"|shoulder|\[\s*\[', re.IGNORECASE)


class Poses(NamedTuple):
    """One continuous walk of one person."""

    numbers: np.ndarray
    keypoints: np.ndarray
    positions: int | None
    """Where the file has no frame numbers, how many frames it lists; `numbers` are then places in that list."""
    notes: list[str]
    track: int = 1
    """Its rank among the file's walks, from 1 for the most prominent. Other ranks may be other people."""
    bystander_note: str | None = None
    """The one among `notes` that counts the poses left out. Where masks say who walks, it is no cause for doubt."""


def frame_files(folder: Path) -> list[Path]:
    """The files of a folder that could each hold one frame's poses."""
    names = [entry.name for entry in list_directory(folder) if entry.name.lower().endswith((".json", ".txt"))]
    numbered = [name for name in names if any(map(str.isdigit, name)) and not name.endswith("_3d_pose.txt")]
    return [folder / name for name in numbered]


def may_hold_poses(file: Path) -> bool:
    """Whether a JSON file or a table seems to hold poses. Notes and metadata lie beside masks too."""
    if file.suffix.lower() not in (".json", ".csv", ".tsv"):
        return False
    is_json = file.suffix.lower() == ".json"
    if is_json and any(map(str.isdigit, file.stem)):  # one of many frames, which need no look
        return True
    with wrap_errors(file, "cannot be read", OSError), file.open(encoding="utf-8-sig", errors="replace") as opened:
        start = opened.read(65_536)
    if is_json:
        return bool(_SIGNS_OF_POSES.search(start))
    # A table of boxes has an x and a y too.
    return find_header(start) is not None and bool(_SIGNS_OF_POSES.search(start) or _has_many_columns(start))


def _has_many_columns(text: str) -> bool:
    return any(len(re.findall("[,;\t|]", line)) >= 24 or "joint" in line.lower() for line in text.split("\n")[:20])


def read_pose_tracks(
    path: Path, joints: str | None = None, image_size: tuple[int, int] | None = None, *, one_walk: bool = False
) -> list[Poses]:
    """Each continuous walk in a pose file or folder, in the order in which they start. There is at least one.

    Args:
        path: A pose file, or a folder with a file for each frame.
        joints: The order of the joints, where the file leaves it open.
        image_size: The image's width and height, for coordinates that are fractions of them.
        one_walk: A benchmark publishes this as one walk, so it is not split.
    """
    if not path.exists():
        raise GaitfuseError(f"{path}: does not exist")
    notes: list[str] = []
    found = _read_folder(path, notes) if path.is_dir() else read_detections(path)
    if found.unused:
        notes.append(f"columns or keys that were not used: {format_list(name[:40] for name in found.unused)}")
    recordings = _recordings(found)
    _require_limits(found.numbers, recordings, path)
    poses = _coco_keypoints(found, path, joints, one_walk, notes)
    if are_fractions(poses):
        if size := image_size or found.image_size:
            with np.errstate(over="ignore", invalid="ignore"):
                poses = clean_keypoints(to_pixels(poses, size), HEATMAP_PEAK)
        elif not (one_walk and path.suffix.lower() == ".pkl"):  # a benchmark's pickles are used as published
            raise GaitfuseError(f"{path}: its coordinates are fractions of the image; give `image_size`")

    shown = np.flatnonzero(poses[..., 2].any(1))
    if not len(shown):
        raise GaitfuseError(f"{path}: shows nobody")
    if len(shown) < len(poses):
        notes.append(f"{len(poses) - len(shown)} of {len(poses)} poses have no joint and were dropped")
    track_ids = _as_indices(found.track_ids, len(poses))
    if track_ids.max() >= len(poses) / 3:  # these ids number the poses, not the people
        track_ids[:] = 0
    poses, numbers = poses[shown], found.numbers[shown]
    walks = find_walks(poses, numbers, recordings[shown], track_ids[shown], one_walk)
    if len(walks) > 1:
        spans = (f"{numbers[walk.rows[0]]} to {numbers[walk.rows[-1]]}" for walk in walks)
        notes.append(f"holds {len(walks)} separate walks, which may be different people: frames {format_list(spans)}")
    if left_out := len(numbers) - sum(len(walk.rows) for walk in walks):
        notes.append(f"{left_out} of {len(numbers)} poses were left out: other people, or stray detections")
    bystander_note = notes[-1] if left_out else None
    ranked = sorted(enumerate(walks, 1), key=lambda each: (each[1].recording, numbers[each[1].rows[0]]))
    return [
        Poses(numbers[walk.rows], poses[walk.rows], found.positions, list(notes), rank, bystander_note)
        for rank, walk in ranked
    ]


def _coco_keypoints(found: Detections, path: Path, joints: str | None, one_walk: bool, notes: list[str]) -> np.ndarray:
    """Clean (poses, 17, 3), without placeholders and with confidences in range."""
    if len({len(pose) for pose in found.poses}) > 1:
        raise GaitfuseError(f"{path}: its poses differ in their number of joints")
    if not len(found.poses):
        raise GaitfuseError(f"{path}: shows nobody")
    as_written = np.asarray(found.poses)
    poses = clean_keypoints(as_written, HEATMAP_PEAK if one_walk else 1)  # OpenGait keeps a benchmark's overshoot
    if np.mean(as_written[..., 2] > HEATMAP_PEAK) > 0.1:
        notes.append("confidences above 1 were scaled to 0 to 1")
    placeholders = find_placeholders(poses)
    if (others := poses[placeholders & poses[..., :2].any(-1)]).size:
        notes.append(
            f"{len(others)} joints at a placeholder, such as ({others[0, 0]:g}, {others[0, 1]:g}), are missing"
        )
    poses[placeholders] = 0
    if not found.named and poses.any():
        poses = as_coco(poses, found.known_orders, joints, path)
    if not poses.any():
        raise GaitfuseError(f"{path}: shows nobody")
    return poses


def _as_indices(labels: Sequence[str] | None, count: int) -> np.ndarray:
    """Labels as numbers from 0, in the order in which they first appear."""
    if labels is None:
        return np.zeros(count, np.int64)
    index_of: dict[str, int] = {}
    return np.array([index_of.setdefault(label, len(index_of)) for label in labels], np.int64)


def _recordings(found: Detections) -> np.ndarray:
    """Each pose's recording: by the file's labels, and by frame numbers that start again, as in joined files."""
    labelled = _as_indices(found.recordings, len(found.numbers))
    runs = np.concatenate([[0], np.cumsum(np.diff(found.numbers) < 0)])
    if found.recordings is not None or runs[-1] == 0 or runs[-1] > len(runs) / 10:  # or the rows are in no order
        return labelled
    frames_repeat = len(np.unique(_pair_keys(runs, found.numbers))) > len(np.unique(found.numbers))
    return runs if frames_repeat else labelled


def _pair_keys(recordings: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """One integer for each pair of a recording and a frame."""
    return recordings * len(numbers) + np.unique(numbers, return_inverse=True)[1]


def _require_limits(numbers: np.ndarray, recordings: np.ndarray, path: Path) -> None:
    if len(numbers) <= _MAX_PEOPLE:
        return
    frames, people = np.unique(_pair_keys(recordings, numbers), return_counts=True)
    if np.bincount(frames // len(numbers)).max() > MAX_FRAMES or people.max() > _MAX_PEOPLE:
        raise GaitfuseError(f"{path}: is past the limit of {MAX_FRAMES:,} frames or {_MAX_PEOPLE} people in a frame")


def _read_folder(folder: Path, notes: list[str]) -> Detections:
    files = frame_files(folder)
    if not files:
        raise GaitfuseError(f"{folder}: has no numbered .json or .txt pose files")
    frames: dict[Path, Detections] = {}
    unreadable = []
    for file in files:
        try:
            frame = read_detections(file)
        except GaitfuseError as error:
            unreadable.append(str(error))
            continue
        if len(set(frame.numbers.tolist())) > (1 if frame.positions is None else _MAX_UNLABELLED_PEOPLE):
            raise GaitfuseError(f"{folder}: {file.name} is a whole walk, not one frame; name the file itself")
        frames[file] = frame
    if not frames:
        raise GaitfuseError(unreadable[0])
    if unreadable:
        notes.append(f"{len(unreadable)} pose files were skipped: {format_list(unreadable, 2)}")
    numbers = frame_numbers([file.stem for file in frames], folder)
    order = numbers.argsort()
    in_order = [frames[file] for file in np.array(list(frames), object)[order]]
    fullest = max(in_order, key=lambda frame: len(frame.poses))
    return fullest._replace(
        poses=[pose for frame in in_order for pose in frame.poses],
        numbers=np.repeat(numbers[order], [len(frame.poses) for frame in in_order]),
        positions=None,
        track_ids=[label for frame in in_order for label in frame.track_ids or [""] * len(frame.poses)],
        recordings=None,
        unused=tuple(dict.fromkeys(name for frame in in_order for name in frame.unused)),
    )
