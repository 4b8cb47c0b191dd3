"""Which of a source's masks show the whole body, and which belong to one continuous walk."""

import numpy as np

from gaitfuse.walk import HEIGHT, WIDTH

MIN_FRAMES = 10  # less than one step
_MAX_GAP = 25  # frames: about a second
_MAX_JUMP, _MAX_SPEED = 1.0, 0.1  # in body heights: between two frames, and more for each frame that is missing
_ALIGNED_SIZES = ((HEIGHT, WIDTH), (HEIGHT, HEIGHT), (2 * HEIGHT, 2 * WIDTH))


def are_crops(boxes: np.ndarray, image_sizes: np.ndarray) -> bool:
    """Whether the masks were cropped around the walker, who then touches their edges without being cut off."""
    height, width = image_sizes[0]
    if (image_sizes != image_sizes[0]).any() or (height, width) in _ALIGNED_SIZES:
        return True
    return bool(width <= 1.1 * height and _usual_height(boxes) >= 0.8 * height)


def cut_by_edge(boxes: np.ndarray, image_size: np.ndarray) -> np.ndarray:
    """For each box (left, top, right, bottom) in a whole scene, whether the image's edge cuts the body off."""
    (left, top, right, bottom), (height, width) = boxes.T, image_size
    off_centre = np.abs(left + right - width) > 0.3 * width  # a stride may reach the side of a loose crop
    cut = ((left == 0) | (right == width)) & off_centre
    if _usual_height(boxes) < 0.95 * height:  # otherwise the scene was trimmed to the walker's height
        cut |= (top == 0) | (bottom == height)
    return cut


def _usual_height(boxes: np.ndarray) -> int:
    """The lower quartile: someone who nears the camera fills the image only in the later frames."""
    return int(np.sort(boxes[:, 3] - boxes[:, 1])[len(boxes) // 4])


def split_into_walks(times: np.ndarray, boxes: np.ndarray | None) -> list[np.ndarray]:
    """The indices of each continuous walk. Where there are several, those too short to use are left out.

    Args:
        times: When each mask was taken, in frames, ascending.
        boxes: Where the body is in the scene, or None for crops.
    """
    pieces = _split(np.arange(len(times)), times, boxes)
    if len(pieces) == 1:
        return pieces
    long_pieces = [piece for piece in pieces if len(piece) >= MIN_FRAMES]
    # A walk may only have been interrupted by a short piece, such as a frame in which a bystander was larger.
    return _split(np.concatenate(long_pieces), times, boxes) if long_pieces else []


def _split(indices: np.ndarray, times: np.ndarray, boxes: np.ndarray | None) -> list[np.ndarray]:
    elapsed = np.diff(times[indices])
    breaks = elapsed > _MAX_GAP
    if boxes is not None:
        boxes = boxes[indices]
        moved = np.linalg.norm(np.diff((boxes[:, :2] + boxes[:, 2:]) / 2, axis=0), axis=1)
        heights = boxes[:, 3] - boxes[:, 1]
        breaks |= moved > (_MAX_JUMP + _MAX_SPEED * (elapsed - 1).clip(0)) * np.maximum(heights[1:], heights[:-1])
    return np.split(indices, np.flatnonzero(breaks) + 1)
