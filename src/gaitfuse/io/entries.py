"""A walk that is listed but not yet read, and reading it."""

from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from gaitfuse.errors import GaitfuseError
from gaitfuse.files import subfolders
from gaitfuse.io.contents import HEATMAPS, Contents, inspect
from gaitfuse.io.masks import Silhouettes, read_silhouettes
from gaitfuse.io.pairing import find_offset
from gaitfuse.io.poses import Poses, read_poses
from gaitfuse.walk import Alignment, Walk

Split = Literal["train", "test", ""]
Role = Literal["gallery", "probe", ""]
_FEWEST_FRAMES = 10


@dataclass(frozen=True, slots=True)
class Entry:
    person: str = ""
    condition: str = ""
    view: str = ""
    path: Path | None = None
    """A file or a folder with silhouettes, poses or both."""
    silhouettes: Path | None = None
    poses: Path | None = None
    """These two say which is which, and take precedence."""
    split: Split = ""
    role: Role = ""

    @property
    def source(self) -> Path:
        return next(path for path in (self.path, self.silhouettes, self.poses) if path is not None)


@dataclass(frozen=True)
class ReadOptions:
    aligner: str = "robust"
    """A style of `align_silhouettes`."""
    joints: str | None = None
    image_size: tuple[int, int] | None = None
    numbers_agree: bool = False
    """The layout guarantees that a silhouette and a pose with one number show one moment."""
    camera: str | None = None
    """The camera's name, which becomes every walk's `view`."""

    def __post_init__(self) -> None:
        size = self.image_size
        if size is not None and not (np.shape(size) == (2,) and all(isinstance(n, Real) and n > 0 for n in size)):
            raise GaitfuseError(f"image_size is a width and a height, such as (1920, 1080), not {size!r}")

    @property
    def alignment(self) -> Alignment:
        return "robust" if self.aligner == "robust" else "opengait"


@dataclass(frozen=True)
class Listing:
    """What a layout finds in a folder."""

    layout: str
    entries: list[Entry]
    options: ReadOptions = field(default_factory=ReadOptions)
    protocol: str | None = None
    notes: tuple[str, ...] = ()


class Reading(NamedTuple):
    walk: Walk
    notes: list[str]
    """Doubts and corrections."""
    failure: str | None = None
    """Why the walk lacks one of the two modalities that were listed for it."""


def read_entry(entry: Entry, options: ReadOptions) -> Reading:
    found = inspect(entry.path) if entry.path else Contents()
    silhouettes = poses = None
    failures = []
    try:
        if path := entry.silhouettes or found.silhouettes:
            cut_only = found.aligned and options.alignment == "opengait"
            silhouettes = read_silhouettes(path, "opengait-cut" if cut_only else options.aligner)
    except GaitfuseError as error:
        failures.append(str(error))
    try:
        if path := _pose_path(entry.poses) if entry.poses else found.poses:
            poses = read_poses(path, options.joints, options.image_size)
    except GaitfuseError as error:
        failures.append(str(error))
    notes = [note for part in (silhouettes, poses) if part is not None for note in part.notes]
    if found.heatmaps and poses is None:
        (notes if silhouettes else failures).append(f"{entry.source}: {HEATMAPS}")
    if silhouettes is not None and poses is not None:
        images, keypoints, frames = _paired(silhouettes, poses, options.numbers_agree, notes)
    elif silhouettes is not None:
        images, keypoints, frames = silhouettes.images, None, silhouettes.numbers
    elif poses is not None:
        images, keypoints, frames = None, poses.keypoints, poses.numbers
    else:
        deeper = entry.source.is_dir() and subfolders(entry.source)
        hint = ", only folders; name the folder that holds the people, or give a `pattern`" if deeper else ""
        raise GaitfuseError(failures[0] if failures else f"{entry.source}: holds no masks and no poses{hint}")
    if len(frames) < _FEWEST_FRAMES:
        notes.append(f"only {len(frames)} frames: less than one step")
    labels, alignment = (entry.person, entry.condition, entry.view), None if images is None else options.alignment
    walk = Walk(images, keypoints, *labels, str(entry.source), frames, alignment=alignment)
    return Reading(walk, notes, failures[0] if failures else None)


def _pose_path(path: Path) -> Path:
    if not path.is_dir():
        return path
    found = inspect(path)
    if found.poses is None:
        held = HEATMAPS if found.heatmaps else "holds silhouettes, not poses" if found.silhouettes else "holds no poses"
        raise GaitfuseError(f"{path}: {held}")
    return found.poses


def _paired(
    silhouettes: Silhouettes, poses: Poses, numbers_agree: bool, notes: list[str]
) -> tuple[np.ndarray | None, np.ndarray | None, np.ndarray]:
    numbers, pose_numbers = silhouettes.numbers, poses.numbers
    if poses.by_position:
        # A pose array has a row either for each mask, or for each frame of the video, gaps in the masks included.
        listed = silhouettes.all_numbers
        numbers_agree &= poses.numbers[-1] == len(listed) - 1
        pose_numbers = listed[pose_numbers] if pose_numbers[-1] == len(listed) - 1 else pose_numbers + listed[0]
    offset, note = 0, None
    if not numbers_agree or not np.isin(numbers, pose_numbers).any():
        offset, note = find_offset(numbers, silhouettes.images, pose_numbers, poses.keypoints)
    frames, shown, posed = np.intersect1d(numbers, pose_numbers - offset, assume_unique=True, return_indices=True)
    notes += [note] if note else []
    if len(frames) < 0.75 * len(numbers):
        notes.append(f"{len(numbers) - len(frames)} of {len(numbers)} silhouettes have no pose and were dropped")
    return silhouettes.images[shown], poses.keypoints[posed], frames
