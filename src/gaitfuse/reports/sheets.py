"""Walks as pictures: silhouettes under their skeletons."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from gaitfuse.errors import GaitfuseError
from gaitfuse.features.skeleton import LIMBS, bounds, clean_keypoints
from gaitfuse.files import write_atomically
from gaitfuse.walk import HEIGHT, WIDTH, Walk

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_ZOOM = 2
_LEFT, _RIGHT, _MIDDLE = (255, 140, 40), (60, 170, 255), (235, 70, 110)  # RGB, by the person's own side
_CAPTION, _GAP = 18, 8
_SUBPIXEL_BITS = 4


def strip(walk: Walk, frames: int = 8) -> np.ndarray:
    """RGB: frames spread evenly over the walk, side by side."""
    return np.hstack([_frame(walk, index) for index in ((np.arange(frames) + 0.5) * len(walk) / frames).astype(int)])


def _frame(walk: Walk, index: int) -> np.ndarray:
    silhouette = np.zeros((HEIGHT, WIDTH), np.uint8) if walk.silhouettes is None else walk.silhouettes[index]
    shade = cv2.resize(silhouette, None, fx=_ZOOM, fy=_ZOOM) * (0.72 if walk.keypoints is None else 0.5) + 24
    picture = np.repeat(shade.astype(np.uint8)[..., None], 3, 2)
    if walk.keypoints is not None and (pose := clean_keypoints(walk.keypoints[index]))[:, 2].any():
        # A skeleton has coordinates of its own, so it is fitted to the silhouette by its height and its trunk.
        (low, high), seen = bounds(pose), pose[:, 2] > 0
        scale = min(0.87 * HEIGHT / max(high[1] - low[1], 1e-6), 2 * WIDTH / max(high[0] - low[0], 1e-6))
        trunk = seen & np.isin(np.arange(17), (5, 6, 11, 12))
        points = (pose[:, :2] - (pose[trunk if trunk.any() else seen, 0].mean(), low[1])) * scale + (
            WIDTH / 2,
            0.06 * HEIGHT,
        )
        fixed = (points * (_ZOOM << _SUBPIXEL_BITS)).astype(int).tolist()
        for start, end in LIMBS[seen[LIMBS].all(1)]:
            colour = _MIDDLE if start == 0 or (start - end) % 2 else _LEFT if end % 2 else _RIGHT
            cv2.line(picture, fixed[start], fixed[end], colour, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    return picture


def write_sheet(walks: Sequence[Walk], path: Path, most: int = 16) -> None:
    """Up to `most` of the walks, spread evenly, in two columns."""
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise GaitfuseError(f"{path}: a preview is a .png or .jpg file")
    tiles = []
    for index in np.unique(np.linspace(0, len(walks) - 1, most).astype(int)):
        walk = walks[int(index)]
        tile = np.pad(strip(walk), ((_CAPTION, _GAP), (0, _GAP), (0, 0)))
        labels = "  ".join(filter(None, (walk.person, walk.condition, walk.view))) or Path(walk.source).name
        caption = f"{labels}  (frames {walk.span[0]} to {walk.span[1]})"
        tiles.append(
            cv2.putText(tile, caption, (2, _CAPTION - 5), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (230,) * 3, 1, cv2.LINE_AA)
        )
    columns = min(len(tiles), 2)
    tiles += [np.zeros_like(tiles[0])] * (len(tiles) % columns)
    sheet = np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])
    write_atomically(path, cv2.imencode(path.suffix.lower(), sheet[..., ::-1])[1].tobytes())
