"""Previews of walks: rows of silhouettes with their skeletons drawn over them."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from gaitfuse.errors import GaitfuseError
from gaitfuse.features.skeleton import LIMBS, bounds, clean_keypoints
from gaitfuse.files import PathLike, as_path, write_atomically
from gaitfuse.walk import HEIGHT, WIDTH, Walk

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_ZOOM = 2
_LEFT_COLOUR, _RIGHT_COLOUR, _MIDDLE_COLOUR = (255, 140, 40), (60, 170, 255), (235, 70, 110)  # by the person's own side
_CAPTION_HEIGHT, _GAP = 18, 8  # pixels
_SUBPIXEL_BITS = 4
_NOSE, _SHOULDERS_AND_HIPS = 0, [5, 6, 11, 12]


def strip(walk: Walk, frames: int = 8) -> np.ndarray:
    """An RGB image of frames spread evenly over the walk, side by side."""
    indices = ((np.arange(frames) + 0.5) * len(walk) / frames).astype(int)
    return np.hstack([_draw_frame(walk, index) for index in indices])


def _draw_frame(walk: Walk, index: int) -> np.ndarray:
    silhouette = np.zeros((HEIGHT, WIDTH), np.uint8) if walk.silhouettes is None else walk.silhouettes[index]
    brightness = 0.72 if walk.keypoints is None else 0.5
    grey = cv2.resize(silhouette, None, fx=_ZOOM, fy=_ZOOM) * brightness + 24
    picture = cv2.cvtColor(grey.astype(np.uint8), cv2.COLOR_GRAY2RGB)
    if walk.keypoints is not None:
        _draw_skeleton(picture, clean_keypoints(walk.keypoints[index]))
    return picture


def _draw_skeleton(picture: np.ndarray, pose: np.ndarray) -> None:
    """A skeleton has coordinates of its own, so it is fitted to the silhouette by its height and its trunk."""
    visible = pose[:, 2] > 0
    if not visible.any():
        return
    low, high = bounds(pose)
    width, height = np.maximum(high - low, 1e-6)
    scale = min(0.87 * HEIGHT / height, 2 * WIDTH / width)
    trunk = visible & np.isin(np.arange(len(pose)), _SHOULDERS_AND_HIPS)
    centre = pose[trunk if trunk.any() else visible, 0].mean()
    points = (pose[:, :2] - (centre, low[1])) * scale + (WIDTH / 2, 0.06 * HEIGHT)
    subpixels = (points * _ZOOM * 2**_SUBPIXEL_BITS).astype(int).tolist()
    for start, end in LIMBS[visible[LIMBS].all(1)]:
        cv2.line(picture, subpixels[start], subpixels[end], _limb_colour(start, end), 1, cv2.LINE_AA, _SUBPIXEL_BITS)


def _limb_colour(start: int, end: int) -> tuple[int, int, int]:
    """COCO's left joints have odd numbers."""
    if start == _NOSE or start % 2 != end % 2:
        return _MIDDLE_COLOUR
    return _LEFT_COLOUR if end % 2 else _RIGHT_COLOUR


def _caption(walk: Walk) -> str:
    """The track's number comes first, where a long name cannot push it out of the picture."""
    track = "" if walk.track is None else f"track {walk.track}"
    labels = "  ".join(filter(None, (walk.person, walk.condition, walk.view))) or Path(walk.source).name
    seconds = "" if walk.seconds is None else f"{walk.seconds[0]:.1f} to {walk.seconds[1]:.1f} s, "
    return f"{track}  {labels}  ({seconds}frames {walk.span[0]} to {walk.span[1]})".strip()


def write_sheet(walks: Sequence[Walk], path: PathLike, max_walks: int = 16) -> None:
    """Write a preview of up to `max_walks` of the walks, spread evenly, in two columns."""
    path = as_path(path)
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise GaitfuseError(f"{path}: a preview is a .png or .jpg file")
    tiles = []
    for index in np.unique(np.linspace(0, len(walks) - 1, min(max_walks, len(walks))).round().astype(int)):
        walk = walks[int(index)]
        tile = np.pad(strip(walk), ((_CAPTION_HEIGHT, _GAP), (0, _GAP), (0, 0)))
        corner = 2, _CAPTION_HEIGHT - 5
        tiles.append(
            cv2.putText(tile, _caption(walk), corner, cv2.FONT_HERSHEY_SIMPLEX, 0.45, (230,) * 3, 1, cv2.LINE_AA)
        )
    columns = min(len(tiles), 2)
    tiles += [np.zeros_like(tiles[0])] * (len(tiles) % columns)
    sheet = np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])
    write_atomically(path, cv2.imencode(path.suffix.lower(), sheet[..., ::-1])[1].tobytes())
