"""A walk that is listed but not yet read, and reading it."""

from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from gaitfuse.errors import GaitfuseError, format_list
from gaitfuse.files import list_directory
from gaitfuse.io.contents import HEATMAPS, Contents, inspect
from gaitfuse.io.diagnosis import find_cause
from gaitfuse.io.images import has_images
from gaitfuse.io.mask_segments import MIN_FRAMES
from gaitfuse.io.masks import Silhouettes, read_silhouettes
from gaitfuse.io.notes import Note
from gaitfuse.io.pairing import pair_frames
from gaitfuse.io.poses import Poses, read_pose_tracks
from gaitfuse.video.file_types import is_video
from gaitfuse.walk import Alignment, Walk

Split = Literal["train", "test", ""]
Role = Literal["gallery", "probe", ""]


@dataclass(frozen=True, slots=True)
class Entry:
    person: str = ""
    condition: str = ""
    view: str = ""
    path: Path | None = None
    """A file or a folder with silhouettes, poses or both."""
    silhouettes: Path | None = None
    poses: Path | None = None
    """These two name each modality's source outright, and take precedence over `path`."""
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
    published: bool = False
    """A benchmark's walks keep their published frames: none is left out, and no walk is split."""
    camera: str | None = None
    """The camera's name, which becomes every walk's `view`."""

    def __post_init__(self) -> None:
        size = self.image_size
        if size is not None and not (np.shape(size) == (2,) and all(isinstance(n, Real) and n > 0 for n in size)):
            raise GaitfuseError(f"`image_size` is a width and a height, such as (1920, 1080), not {size!r}")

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
    notes: list[Note]


class _Frames(NamedTuple):
    """One walk's arrays, before it has labels."""

    silhouettes: np.ndarray | None
    keypoints: np.ndarray | None
    numbers: np.ndarray
    notes: list[Note]


def read_entry(entry: Entry, options: ReadOptions) -> list[Reading]:
    """Each continuous walk of an entry. If only one of its modalities can be read, a `partial` note says why."""
    found = inspect(entry.path) if entry.path else Contents()
    masks: list[Silhouettes] = []
    tracks: list[Poses] = []
    failures, notes = [], []
    try:
        masks = _read_masks(entry, found, options)
    except GaitfuseError as error:
        failures.append(error)
    try:
        if path := _find_poses(entry.poses) if entry.poses else found.poses:
            tracks = read_pose_tracks(path, options.joints, options.image_size, one_walk=options.published)
    except GaitfuseError as error:
        failures.append(error)
    if not masks and not tracks:
        raise failures[0] if failures else GaitfuseError(f"{entry.source}: {_why_no_walk(entry.source, found)}")
    if failures:
        notes.append(Note("partial", str(failures[0])))
    if found.heatmaps and not tracks:
        notes.append(Note("doubt", HEATMAPS))
    elif found.unused and not found.heatmaps:
        notes.append(Note("unused", f"not used: {format_list(file.name for file in found.unused)}"))

    if entry.person and not masks and len(tracks) > 1:
        tracks = [_most_prominent(tracks)]
    pieces = _combine(masks, tracks, options.numbers_agree)
    pieces[0].notes.extend(notes)
    return [_label(piece, entry, options, track if len(pieces) > 1 else None) for track, piece in enumerate(pieces, 1)]


def _read_masks(entry: Entry, found: Contents, options: ReadOptions) -> list[Silhouettes]:
    path = entry.silhouettes or found.silhouettes
    if entry.silhouettes and entry.silhouettes.is_dir() and not has_images(entry.silhouettes):
        found = inspect(entry.silhouettes)
        if (path := found.silhouettes) is None:
            raise GaitfuseError(f"{entry.silhouettes}: {find_cause(entry.silhouettes) or 'holds no masks'}")
    if path is None:
        return []
    style = "opengait-cut" if found.aligned and options.alignment == "opengait" else options.aligner
    return read_silhouettes(path, style, published=options.published)


def _find_poses(path: Path) -> Path:
    if not path.is_dir():
        return path
    found = inspect(path)
    if found.poses is not None:
        return found.poses
    if found.heatmaps:
        raise GaitfuseError(f"{path}: {HEATMAPS}")
    raise GaitfuseError(f"{path}: holds silhouettes, not poses" if found.silhouettes else f"{path}: holds no poses")


def _most_prominent(tracks: list[Poses]) -> Poses:
    """A pose file's other walks may be other people's, and must not get this one's name."""
    main = min(tracks, key=lambda track: track.track)
    others = format_list(f"{track.numbers[0]} to {track.numbers[-1]}" for track in tracks if track is not main)
    return main._replace(notes=[*main.notes, f"walks that may be of other people were left out: frames {others}"])


def _combine(masks: list[Silhouettes], tracks: list[Poses], numbers_agree: bool) -> list[_Frames]:
    if not masks:
        return [_Frames(None, track.keypoints, track.numbers, _doubts(track.notes)) for track in tracks]
    if not tracks:
        return [_Frames(piece.images, None, piece.numbers, piece.notes) for piece in masks]
    combined = []
    for piece in masks:
        paired = pair_frames(piece.numbers, piece.images, piece.all_numbers, tracks, numbers_agree)
        notes = piece.notes + _doubts(paired.notes)
        if paired.correction:
            notes.append(Note("corrected", paired.correction))
        combined.append(_Frames(paired.silhouettes, paired.keypoints, paired.frames, notes))
    return combined


def _doubts(texts: list[str]) -> list[Note]:
    return [Note("doubt", text) for text in texts]


def _label(piece: _Frames, entry: Entry, options: ReadOptions, track: int | None) -> Reading:
    walk = Walk(
        piece.silhouettes,
        piece.keypoints,
        entry.person,
        entry.condition,
        entry.view,
        str(entry.source),
        piece.numbers,
        alignment=None if piece.silhouettes is None else options.alignment,
        track=track,
    )
    if len(walk) < MIN_FRAMES:
        piece.notes.append(Note("doubt", f"only {len(walk)} frames: less than one step"))
    return Reading(walk, piece.notes)


def _why_no_walk(source: Path, found: Contents) -> str:
    if found.heatmaps:
        return HEATMAPS
    if found.unused:
        listed = format_list(file.name for file in found.unused)
        return f"holds no masks (frames, height, width) and no poses (frames, joints, 2 or 3) in {listed}"
    if cause := find_cause(source):
        return cause
    children = list_directory(source)
    if videos := [child.name for child in children if is_video(source / child.name)]:
        return (
            f"holds videos ({format_list(videos, 2)}), not masks or poses; name each video, or list them in a manifest"
        )
    if any(child.is_dir() for child in children):
        return "holds no masks and no poses, only folders; name the folder that holds the people, or give a `pattern`"
    return "holds no masks and no poses"
