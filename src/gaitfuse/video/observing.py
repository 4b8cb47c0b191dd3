"""What is kept of one person in one frame."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from gaitfuse.features.robust_alignment import align
from gaitfuse.video.bodies import Body
from gaitfuse.video.frames import Frame
from gaitfuse.video.pose_model import Square

MIN_HEIGHT = 48  # pixels
CROP_WIDTH, CROP_HEIGHT = 64, 128
_COLOUR_CROP = 48  # pixels on a side
_CLOTHES_BANDS = np.array([(0.18, 0.48), (0.55, 0.85)])  # upper and lower, as fractions of the body from its top

Problem = Literal["small", "cut off", "crowded", "unclear", "still", "short"]


@dataclass(eq=False)
class Observation:
    number: int
    seconds: float
    scale: float
    """These three are the frame's."""
    body: Body
    centre: np.ndarray
    silhouette: np.ndarray | None
    """None where only the detector found the person."""
    colours: np.ndarray
    """CIELAB of the upper and the lower clothes, (2, 3), which keep people apart within a video."""
    at_side: bool
    """The person is entering or leaving the image."""
    problem: Problem | None
    """Why this frame can be in no walk."""


def observe(frame: Frame, square: Square, mask: np.ndarray, keypoints: np.ndarray) -> Observation | None:
    """None where the mask is empty."""
    extent = np.empty(4, np.int64)
    silhouette = align(mask, extent)
    if silhouette is None:
        return None
    mask_pixel, corner = square.side / len(mask), np.array(square[:2])  # in the image's pixels
    body, height = Body(extent * mask_pixel + np.tile(corner, 2), keypoints), extent[3] - extent[1]
    moments = cv2.moments(mask, binaryImage=True)
    centre = corner + mask_pixel * np.array([moments["m10"], moments["m01"]]) / moments["m00"]

    # A foot or a hand may touch a side of the image. The top and the bottom may not: they set the silhouette's scale.
    image_width, image_height = frame.size
    columns = square.left + (np.arange(len(mask)) + 0.5) * mask_pixel
    at_sides = (columns < 2 * mask_pixel) | (columns > image_width - 2 * mask_pixel)
    clear_of_sides = np.count_nonzero(mask[:, at_sides], axis=0).max(initial=0) < 0.12 * height
    clear_of_top_and_bottom = body.box[1] > mask_pixel and body.box[3] < image_height - mask_pixel
    joints = keypoints[keypoints[:, 2] > 0, :2]
    joints_in_image = (joints > 0).all() and (joints < frame.size).all()
    problem: Problem | None = None
    if not (clear_of_sides and clear_of_top_and_bottom and joints_in_image):
        problem = "cut off"
    elif body.height < MIN_HEIGHT:
        problem = "small"

    colours = _clothes_colours(frame.image, square, mask, extent[1] + height * _CLOTHES_BANDS)
    return Observation(
        frame.number, frame.seconds, frame.scale, body, centre, silhouette, colours, _is_at_side(body, frame), problem
    )


def observe_box(frame: Frame, box: np.ndarray) -> Observation:
    """Someone whom the detector found, and who has no pose."""
    body, square = Body(box), Square.around_box(box, margin=1)
    middle = np.zeros((_COLOUR_CROP, _COLOUR_CROP), np.uint8)
    middle[:, _COLOUR_CROP // 2 - 3 : _COLOUR_CROP // 2 + 3] = 1
    colours = _clothes_colours(frame.image, square, middle, _COLOUR_CROP * _CLOTHES_BANDS)
    at_side = _is_at_side(body, frame)
    problem: Problem = "small" if body.height < MIN_HEIGHT else "unclear"
    if at_side or box[1] < 2 or box[3] > frame.size[1] - 2:
        problem = "cut off"
    centre = (box[:2] + box[2:]) / 2
    return Observation(frame.number, frame.seconds, frame.scale, body, centre, None, colours, at_side, problem)


def _is_at_side(body: Body, frame: Frame) -> bool:
    return bool(min(body.box[0], frame.size[0] - body.box[2]) < 0.05 * body.height)


def _clothes_colours(image: np.ndarray, square: Square, mask: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """The colour in each band of the mask's rows: the median, because the mask's edge holds some background."""
    crop = cv2.cvtColor(square.cut(image, _COLOUR_CROP) / np.float32(255), cv2.COLOR_RGB2Lab)
    inside = cv2.resize(mask, (_COLOUR_CROP, _COLOUR_CROP), interpolation=cv2.INTER_NEAREST_EXACT) > 0
    colours = []
    for start, end in (bands * _COLOUR_CROP / len(mask)).astype(int):
        pixels = crop[start : end + 1][inside[start : end + 1]]
        colours.append(np.sort(pixels, 0)[len(pixels) // 2] if len(pixels) else np.zeros(3))
    return np.array(colours)


def colour_crop(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The person's picture, for people to look at."""
    large = Square.around_box(box, margin=1.1).cut(image, 2 * CROP_HEIGHT)
    square = cv2.resize(large, (CROP_HEIGHT, CROP_HEIGHT), interpolation=cv2.INTER_AREA)
    left = (CROP_HEIGHT - CROP_WIDTH) // 2
    return square[:, left : left + CROP_WIDTH].copy()
