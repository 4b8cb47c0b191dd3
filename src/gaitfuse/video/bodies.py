"""Keeping neighbours out of one another's masks and skeletons."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from gaitfuse.video.pose_model import Square

_GRID = 96  # pixels on the side of a square in which bodies are drawn
_SUBPIXEL_BITS = 3
# Lines between COCO's joints, and their widths as fractions of the body's height.
_SEGMENTS = {
    0.11: ((0, 0), (5, 6), (11, 12), (5, 11), (6, 12), (5, 12), (6, 11)),
    0.07: ((11, 13), (12, 14)),
    0.04: ((13, 15), (14, 16), (5, 7), (6, 8), (7, 9), (8, 10)),
}
_REACH = np.array([-0.1, -0.05, 0.1, 0.05])  # how far limbs move between two frames, in body heights
_FRINGE = 0.04 * np.array([-1, -1, 1, 1])


class Body(NamedTuple):
    """Where someone is, or is expected."""

    box: np.ndarray
    """Left, top, right, bottom."""
    keypoints: np.ndarray | None = None

    @property
    def height(self) -> float:
        return float(self.box[3] - self.box[1])

    def shifted(self, shift: np.ndarray) -> "Body":
        keypoints = None if self.keypoints is None else self.keypoints + np.append(shift, 0)
        return Body(self.box + np.tile(shift, 2), keypoints)


def overlap(one: np.ndarray, other: np.ndarray) -> float:
    """The share of the smaller of two boxes that lies in the other."""
    return _intersection(one, other) / max(min(_area(one), _area(other)), 1e-9)


def iou(one: np.ndarray, other: np.ndarray) -> float:
    shared = _intersection(one, other)
    return shared / max(_area(one) + _area(other) - shared, 1e-9)


def _area(box: np.ndarray) -> float:
    return float((box[2] - box[0]) * (box[3] - box[1]))


def _intersection(one: np.ndarray, other: np.ndarray) -> float:
    width = min(one[2], other[2]) - max(one[0], other[0])
    height = min(one[3], other[3]) - max(one[1], other[1])
    return float(max(width, 0) * max(height, 0))


def within(square: Square, bodies: Sequence[Body]) -> list[Body]:
    return [body for body in bodies if _intersection(square.box, body.box)]


def hide_neighbours(image: np.ndarray, square: Square, own: Body, neighbours: Sequence[Body]) -> np.ndarray:
    """The image with the neighbours' boxes painted over, since a pose model takes in whoever is in its square."""
    if not neighbours:
        return image
    area = image[_slices(square.box)]
    if not area.size:
        return image
    step = max(len(area) // 16, 1)
    painted, background = image.copy(), np.median(area[::step, ::step], (0, 1)).tolist()
    for body in neighbours:
        left, top, right, bottom = (body.box + _FRINGE * body.height).astype(int).tolist()
        cv2.rectangle(painted, (left, top), (right, bottom), background, cv2.FILLED)
    kept = _slices(own.box + _REACH * own.height)
    painted[kept] = image[kept]
    return painted


def _slices(box: np.ndarray) -> tuple[slice, slice]:
    left, top, right, bottom = box.clip(0).astype(int)
    return slice(top, bottom), slice(left, right)


def own_pixels(mask: np.ndarray, square: Square, own: Body, neighbours: Sequence[Body]) -> np.ndarray:
    """The mask without the pixels that are nearer to a neighbour's body than to its own."""
    if not neighbours:
        return mask
    to_own, to_others = (
        cv2.distanceTransform(1 - _draw(bodies, square), cv2.DIST_L2, 3) for bodies in ([own], neighbours)
    )
    return mask * (cv2.resize(to_others - to_own, mask.shape[::-1]) >= 0)


def covered_share(own: Body, neighbours: Sequence[Body]) -> float:
    """How much of a body lies in front of or behind its neighbours. Their boxes may overlap while this is 0."""
    if not (near := [body for body in neighbours if _intersection(own.box, body.box)]):
        return 0.0
    square = Square.around_box(own.box)
    drawn = _draw([own], square)
    return cv2.countNonZero(drawn & _draw(near, square)) / max(cv2.countNonZero(drawn), 1)


def _draw(bodies: Sequence[Body], square: Square) -> np.ndarray:
    """Rough figures round the skeletons, or ellipses in the boxes where there are none."""
    canvas, zoom, corner = np.zeros((_GRID, _GRID), np.uint8), _GRID / square.side, np.array(square[:2])
    for body in bodies:
        if body.keypoints is None:
            start, end = (body.box.reshape(2, 2) - corner) * zoom
            cv2.ellipse(canvas, (((start + end) / 2).tolist(), ((end - start) * (0.7, 1)).tolist(), 0), 1, cv2.FILLED)
            continue
        points = ((body.keypoints[:, :2] - corner) * zoom).clip(-1000, 1000) * 2**_SUBPIXEL_BITS
        found = body.keypoints[:, 2] > 0
        for width, segments in _SEGMENTS.items():
            lines = [points[list(ends)].astype(np.int32) for ends in segments if found[ends[0]] and found[ends[1]]]
            thickness = int(np.clip(round(width * body.height * zoom), 1, _GRID))
            cv2.polylines(canvas, lines, False, 1, thickness, shift=_SUBPIXEL_BITS)
    return canvas
