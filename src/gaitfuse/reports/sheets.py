"""Previews of walks: rows of silhouettes with their skeletons drawn over them."""

import threading
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from gaitfuse.errors import GaitfuseError
from gaitfuse.features.skeleton import LIMBS, bounds, clean_keypoints
from gaitfuse.files import PathLike, as_path, write_atomically
from gaitfuse.video.tracks import Track
from gaitfuse.walk import HEIGHT, WIDTH, Walk

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_ZOOM, _TRACK_FRAMES, _FONT = 2, 7, cv2.FONT_HERSHEY_SIMPLEX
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
        tiles.append(_captioned(strip(walk), _caption(walk)))
    _write_tiles(tiles, path)


def numbered(crop: np.ndarray, number: int | None) -> np.ndarray:
    """A track's colour crop with its number in a corner."""
    (width, height), _ = cv2.getTextSize(str(number), _FONT, 0.45, 1)
    picture = cv2.rectangle(crop.copy(), (0, 0), (width + 3, height + 5), (0, 0, 0), cv2.FILLED)
    return cv2.putText(picture, str(number), (2, height + 2), _FONT, 0.45, (255,) * 3, 1, cv2.LINE_AA)


class TrackSheet:
    """A preview of tracks: each one's colour crop, beside its longest walk or the reason why it gave none.

    Past `limit`, tracks with walks are preferred, and then earlier ones. Threads can add to it at once.
    """

    def __init__(self, limit: int) -> None:
        self._limit, self._lock = limit, threading.Lock()
        self._tiles: dict[tuple[bool, tuple[int, int]], np.ndarray] = {}

    def add(self, track: Track, place: tuple[int, int]) -> None:
        if track.walks:
            body = strip(max(track.walks, key=len), _TRACK_FRAMES)
        else:
            body = np.full((_ZOOM * HEIGHT, _TRACK_FRAMES * _ZOOM * WIDTH, 3), 24, np.uint8)
            cv2.putText(body, f"no walk: {track.reason}", (12, HEIGHT), _FONT, 0.5, (230,) * 3, 1, cv2.LINE_AA)
        start, end = track.seconds
        caption = f"track {track.number}  {start:.1f} to {end:.1f} s  {Path(track.source).name}"
        tile = _captioned(np.hstack([numbered(track.crop, track.number), body]), caption)
        with self._lock:
            self._tiles[not track.walks, place] = tile
            if len(self._tiles) > self._limit:
                del self._tiles[max(self._tiles)]

    def write(self, path: Path) -> None:
        _write_tiles([self._tiles[key] for key in sorted(self._tiles, key=lambda key: key[1])], path)


def _captioned(picture: np.ndarray, caption: str) -> np.ndarray:
    tile = np.pad(picture, ((_CAPTION_HEIGHT, _GAP), (0, _GAP), (0, 0)))
    text = caption.encode("ascii", "replace").decode()  # the font has no other letters
    return cv2.putText(tile, text, (2, _CAPTION_HEIGHT - 5), _FONT, 0.45, (230,) * 3, 1, cv2.LINE_AA)


def _write_tiles(tiles: list[np.ndarray], path: Path) -> None:
    columns = min(len(tiles), 2)
    tiles = tiles + [np.zeros_like(tiles[0])] * (len(tiles) % columns)
    sheet = np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])
    write_atomically(path, cv2.imencode(path.suffix.lower(), sheet[..., ::-1])[1].tobytes())
