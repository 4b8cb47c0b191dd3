"""A pinhole camera that watches the walker's path, and the silhouettes that it sees."""

import numpy as np

from gaitfuse.jit import jit
from gaitfuse.simulation.body import Body
from gaitfuse.simulation.config import Motion
from gaitfuse.simulation.skeleton import point, stride_seconds
from gaitfuse.simulation.traits import Traits

SIZE, BODY_PIXELS = 112, 96  # each mask, and the body's height in it
_ANGLES = np.arange(20) * 2 * np.pi / 20
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)


class Camera:
    def __init__(self, traits: Traits, seconds: np.ndarray) -> None:
        """`seconds` count from the middle of the path."""
        stride = Motion.stride_length + Motion.stride_length_per_speed * traits.speed  # all lengths are in statures
        speed = stride / stride_seconds(traits)
        distance = traits.distance / traits.stature
        position = point(
            distance * np.cos(traits.azimuth), distance * np.sin(traits.azimuth), traits.elevation / traits.stature
        )
        ahead = _unit(point(traits.aim * distance, 0, 0.55) - position)
        right = _unit(np.cross(ahead, (0, 0, 1)))
        down = np.cross(ahead, right)
        cos, sin = np.cos(traits.camera_roll)[:, None], np.sin(traits.camera_roll)[:, None]
        self._axes = np.stack([(cos * right + sin * down) * traits.aspect[:, None], cos * down - sin * right, ahead], 1)
        # However long the walk, the walker slows down and never reaches the camera.
        travelled = 0.7 * distance * np.tanh(speed * seconds / (0.7 * distance))
        self._position = position - point(travelled, 0, 0)
        self.towards = _unit(self._position - point(0, 0, 0.6))
        """(frame, 3): from the walker to the camera."""

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(frame, point, 3) to the image at a focal length of 1, (frame, point, 2); and the depths."""
        in_camera = (points - self._position[:, None]) @ self._axes.mT
        return in_camera[..., :2] / in_camera[..., 2:], in_camera[..., 2]

    def silhouettes(self, body: Body) -> np.ndarray:
        """uint8 (frame, 112, 112), cropped around the body as a detector's box would be."""
        centres, depths = self.project(body.centres)
        masks = np.zeros((len(centres), SIZE, SIZE), np.uint8)
        _rasterise(masks, centres, depths, body.radii, self._axes, body.links)
        return masks


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@jit(fastmath=True)
def _rasterise(
    masks: np.ndarray, centres: np.ndarray, depths: np.ndarray, radii: np.ndarray, axes: np.ndarray, links: np.ndarray
) -> None:
    ellipsoids, corners = centres.shape[1], len(_DIRECTIONS)
    outlines, hull, spans = np.empty((ellipsoids, corners, 2)), np.empty((corners, 2)), np.empty((SIZE, 2))
    for frame in range(len(masks)):
        top, bottom, left, right = np.inf, -np.inf, np.inf, -np.inf
        for ellipsoid in range(ellipsoids):
            # An ellipsoid is in_camera as an ellipse: xx, xy and yy are its squared extents.
            (x, y), xx, xy, yy = centres[frame, ellipsoid], 1e-18, 0.0, 1e-18
            for axis in range(3):
                size = radii[frame, ellipsoid, axis] / depths[frame, ellipsoid]
                u, v = (
                    (axes[frame, 0, axis] - x * axes[frame, 2, axis]) * size,
                    (axes[frame, 1, axis] - y * axes[frame, 2, axis]) * size,
                )
                xx, xy, yy = xx + u * u, xy + u * v, yy + v * v
            for corner in range(corners):  # its farthest point in each direction
                c, s = _DIRECTIONS[corner, 0], _DIRECTIONS[corner, 1]
                inverse_extent = 1 / np.sqrt(xx * c * c + 2 * xy * c * s + yy * s * s)
                outlines[ellipsoid, corner, 0], outlines[ellipsoid, corner, 1] = (
                    x + (xx * c + xy * s) * inverse_extent,
                    y + (xy * c + yy * s) * inverse_extent,
                )
            if radii[frame, ellipsoid, 0] > 0:
                top, bottom = min(top, y - np.sqrt(yy)), max(bottom, y + np.sqrt(yy))
                left, right = min(left, x), max(right, x)
        scale = BODY_PIXELS / (bottom - top)
        for link in range(len(links)):
            one, other = links[link, 0], links[link, 1]
            if radii[frame, one, 0] > 0 and radii[frame, other, 0] > 0:
                for corner in range(corners):
                    lead = 0.0  # how much farther the one outline reaches in this direction
                    for axis in range(2):
                        difference = outlines[one, corner, axis] - outlines[other, corner, axis]
                        lead += difference * _DIRECTIONS[corner, axis]
                    farther = one if lead > 0 else other
                    hull[corner, 0] = (outlines[farther, corner, 0] - (left + right) / 2) * scale + SIZE / 2
                    hull[corner, 1] = (outlines[farther, corner, 1] - (top + bottom) / 2) * scale + SIZE / 2
                _fill_convex(masks[frame], hull, spans)


@jit(fastmath=True, _nrt=False)
def _fill_convex(mask: np.ndarray, polygon: np.ndarray, spans: np.ndarray) -> None:
    first, last = SIZE, 0
    for corner in range(len(polygon)):
        row = int(np.ceil(polygon[corner, 1]))
        first, last = max(min(first, row), 0), min(max(last, row), SIZE)
    for row in range(first, last):
        spans[row, 0], spans[row, 1] = SIZE, 0
    for corner in range(len(polygon)):
        x0, y0, x1, y1 = polygon[corner - 1, 0], polygon[corner - 1, 1], polygon[corner, 0], polygon[corner, 1]
        for row in range(max(int(np.ceil(min(y0, y1))), 0), min(int(np.ceil(max(y0, y1))), SIZE)):
            x = x0 + (row - y0) / (y1 - y0) * (x1 - x0)
            spans[row, 0], spans[row, 1] = min(spans[row, 0], x), max(spans[row, 1], x)
    for row in range(first, last):
        for column in range(max(int(np.ceil(spans[row, 0])), 0), min(int(np.ceil(spans[row, 1])), SIZE)):
            mask[row, column] = 255
