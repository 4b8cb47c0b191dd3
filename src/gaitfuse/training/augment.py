"""The four augmentations. Each is drawn once for a clip, and moves its silhouettes and its maps alike."""

from typing import Annotated

import cv2
import numpy as np
from numpy.random import Generator
from pydantic import Field

from gaitfuse.jit import jit
from gaitfuse.settings import Settings
from gaitfuse.walk import HEIGHT, WIDTH

Probability = Annotated[float, Field(ge=0, le=1)]
_SIDE_CUT = (HEIGHT - WIDTH) // 2
_MIRROR = np.array([[-1.0, 0, WIDTH - 1], [0, 1, 0], [0, 0, 1]])


class Augmentation(Settings):
    perspective: Probability = 0.0
    flip: Probability = 0.0
    rotation: Probability = 0.0
    erasing: Probability = 0.0

    def apply(self, clip: np.ndarray, rng: Generator) -> None:
        """In place, on contiguous float32 (..., 64, 44)."""
        # From an output pixel back to its source, so that all three moves cost one resampling.
        moves = []
        if rng.random() < self.perspective:
            moves.append(_perspective(rng))
        if rng.random() < self.flip:
            moves.append(_MIRROR)
        if rng.random() < self.rotation:
            turn = cv2.getRotationMatrix2D(((WIDTH - 1) / 2, (HEIGHT - 1) / 2), rng.uniform(-10, 10), 1)
            moves.append(np.vstack([turn, (0, 0, 1)]))
        if moves:
            _warp(clip.reshape(-1, HEIGHT * WIDTH), np.linalg.multi_dot([np.eye(3), *moves]))
        if rng.random() < self.erasing:
            rows, columns = _rectangle(rng)
            clip[..., rows, columns] = 0


def _perspective(rng: Generator) -> np.ndarray:
    """On the frame padded to 64 wide, each corner moves inwards and the quadrilateral is stretched to fill it."""
    left, right = -_SIDE_CUT, HEIGHT - _SIDE_CUT
    corners = np.array([(left, 0), (left, HEIGHT), (right, 0), (right, HEIGHT)], np.float32)
    moved = corners.copy()
    moved[:, 0] += np.r_[rng.integers(0, 10, 2), -rng.integers(1, 11, 2)]
    return cv2.getPerspectiveTransform(corners, moved)


def _rectangle(rng: Generator) -> tuple[slice, slice]:
    while True:  # nearly every draw fits
        area, ratio = rng.uniform(0.05, 0.2) * HEIGHT * WIDTH, rng.uniform(0.3, 1 / 0.3)
        height, width = round(np.sqrt(area * ratio)), round(np.sqrt(area / ratio))
        if height < HEIGHT and width < WIDTH:
            top, left = rng.integers(HEIGHT - height, endpoint=True), rng.integers(WIDTH - width, endpoint=True)
            return slice(top, top + height), slice(left, left + width)


@jit(fastmath=True)
def _warp(images: np.ndarray, to_source: np.ndarray) -> None:
    """Bilinear, with zeros beyond the edge. Where each pixel comes from is worked out once for all images."""
    sources, weights = np.zeros((HEIGHT * WIDTH, 4), np.uint16), np.zeros((HEIGHT * WIDTH, 4), np.float32)
    for pixel in range(HEIGHT * WIDTH):
        row, column = divmod(pixel, WIDTH)
        depth = to_source[2, 0] * column + to_source[2, 1] * row + to_source[2, 2]
        x = (to_source[0, 0] * column + to_source[0, 1] * row + to_source[0, 2]) / depth
        y = (to_source[1, 0] * column + to_source[1, 1] * row + to_source[1, 2]) / depth
        for corner in range(4):
            across, down = int(np.floor(x)) + corner % 2, int(np.floor(y)) + corner // 2
            if 0 <= across < WIDTH and 0 <= down < HEIGHT:
                sources[pixel, corner] = down * WIDTH + across
                weights[pixel, corner] = (1 - abs(x - across)) * (1 - abs(y - down))
    for image in images:
        before = image.copy()
        for pixel in range(HEIGHT * WIDTH):
            value = np.float32(0)
            for corner in range(4):
                value += weights[pixel, corner] * before[sources[pixel, corner]]
            image[pixel] = value
