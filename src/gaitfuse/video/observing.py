"""What is kept of one person in one frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from gaitfuse.features.robust_alignment import align
from gaitfuse.video.decoding import Frame
from gaitfuse.video.pose_model import Person, Square

_COLOUR_CROP = 48  # pixels on a side
_CLOTHES_BANDS = np.array([(0.18, 0.48), (0.55, 0.85)])  # upper and lower, as fractions of the body from its top


@dataclass
class Observation:
    number: int
    seconds: float
    scale: float
    """These three are the frame's."""
    box: np.ndarray
    """Left, top, right, bottom."""
    silhouette: np.ndarray
    keypoints: np.ndarray
    colours: np.ndarray
    """CIELAB of the upper and the lower clothes, (2, 3), which keep people apart within a video."""
    in_full_view: bool
    """No edge of the image cuts the body."""
    crowded: bool = False
    """Someone else overlaps the body, or may do so."""

    @property
    def height(self) -> float:
        return float(self.box[3] - self.box[1])


def observe(frame: Frame, square: Square, person: Person) -> Observation | None:
    """None where the mask is empty."""
    silhouette = align(person.mask)
    if silhouette is None:
        return None
    left, top, width, height = cv2.boundingRect(person.mask)
    mask_pixel = square.side / len(person.mask)  # in the image's pixels
    box = np.array([left, top, left + width, top + height]) * mask_pixel + np.tile((square.left, square.top), 2)

    # A foot or a hand may touch a side of the image. The top and the bottom may not: they set the silhouette's scale.
    image_height, image_width = frame.image.shape[:2]
    columns = square.left + (np.arange(len(person.mask)) + 0.5) * mask_pixel
    at_sides = (columns < 2 * mask_pixel) | (columns > image_width - 2 * mask_pixel)
    clear_of_sides = person.mask[:, at_sides].sum(0).max(initial=0) < 0.12 * height
    clear_of_top_and_bottom = box[1] > mask_pixel and box[3] < image_height - mask_pixel
    joints = person.keypoints[:, :2]
    joints_in_image = (joints > 0).all() and (joints < (image_width, image_height)).all()
    in_full_view = bool(clear_of_sides and clear_of_top_and_bottom and joints_in_image)

    colours = _clothes_colours(frame.image, square, person.mask, top + height * _CLOTHES_BANDS)
    return Observation(
        frame.number, frame.seconds, frame.scale, box, silhouette, person.keypoints, colours, in_full_view
    )


def _clothes_colours(image: np.ndarray, square: Square, mask: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """The colour in each band of the mask's rows: the median, because the mask's edge holds some background."""
    crop = cv2.cvtColor(square.cut(image, _COLOUR_CROP) / np.float32(255), cv2.COLOR_RGB2Lab)
    inside = cv2.resize(mask, (_COLOUR_CROP, _COLOUR_CROP), interpolation=cv2.INTER_NEAREST_EXACT) > 0
    colours = []
    for start, end in (bands * _COLOUR_CROP / len(mask)).astype(int):
        pixels = crop[start : end + 1][inside[start : end + 1]]
        colours.append(np.median(pixels, 0) if len(pixels) else np.zeros(3))
    return np.array(colours)


def overlap(one: np.ndarray, other: np.ndarray) -> float:
    """The share of the smaller of two boxes that lies in the other."""
    intersection = (np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0).prod()
    smaller_area = min((one[2:] - one[:2]).prod(), (other[2:] - other[:2]).prod())
    return float(intersection / max(smaller_area, 1e-9))
