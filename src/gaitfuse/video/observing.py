"""What is kept of one person in one frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from gaitfuse.features.robust_alignment import align
from gaitfuse.video.decoding import Frame
from gaitfuse.video.pose_model import Person, Square

_SWATCH = 48  # pixels on the side of the crop that colours are taken from


@dataclass
class Observation:
    number: int
    seconds: float
    box: np.ndarray
    """Left, top, right, bottom."""
    silhouette: np.ndarray
    keypoints: np.ndarray
    colours: np.ndarray
    """CIELAB of the upper and the lower clothes, (2, 3), which keep people apart within a video."""
    whole: bool
    """No edge of the image cuts the body."""
    crowded: bool = False

    @property
    def height(self) -> float:
        return float(self.box[3] - self.box[1])


def observe(frame: Frame, square: Square, person: Person) -> Observation | None:
    silhouette = align(person.mask)
    if silhouette is None:
        return None
    left, top, width, height = cv2.boundingRect(person.mask)
    step, size = square.side / len(person.mask), np.array(frame.image.shape[1::-1])
    box = np.array([left, top, left + width, top + height]) * step + (square.left, square.top) * 2
    # A foot or a hand may brush the side, but the top and the bottom set the silhouette's scale.
    columns = square.left + (np.arange(len(person.mask)) + 0.5) * step
    at_sides = person.mask[:, (columns < 2 * step) | (columns > size[0] - 2 * step)].sum(0).max(initial=0)
    in_image = (person.keypoints[:, :2] > 0).all() and (person.keypoints[:, :2] < size).all()
    whole = bool(in_image and at_sides < 0.12 * height and box[1] > step and box[3] < size[1] - step)
    swatch = cv2.cvtColor(square.cut(frame.image, _SWATCH) / np.float32(255), cv2.COLOR_RGB2Lab)
    inside = cv2.resize(person.mask, (_SWATCH, _SWATCH), interpolation=cv2.INTER_NEAREST_EXACT) > 0
    rows = ((top + height * np.array([0.18, 0.48, 0.55, 0.85])) * _SWATCH / len(person.mask)).astype(int)
    bands = (swatch[start : end + 1][inside[start : end + 1]] for start, end in rows.reshape(2, 2))
    colours = [np.median(pixels, 0) if len(pixels) else np.zeros(3) for pixels in bands]  # edges hold background
    return Observation(frame.number, frame.seconds, box, silhouette, person.keypoints, np.array(colours), whole)


def overlap(one: np.ndarray, other: np.ndarray) -> float:
    """The share of the smaller of two boxes that lies in the other."""
    common = (np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0).prod()
    return float(common / max(min((one[2:] - one[:2]).prod(), (other[2:] - other[:2]).prod()), 1e-9))
