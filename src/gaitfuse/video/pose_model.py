"""One person's mask and keypoints from a square around them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from gaitfuse.errors import GaitfuseError, wrap_errors
from gaitfuse.features.skeleton import FROM_MEDIAPIPE

_SIDE = 256
_LANDMARKS, _LANDMARK_VALUES = 39, 5  # x, y, z, visibility, presence
_BODY_CENTRE, _BODY_EDGE = 33, 34  # auxiliary landmarks that give a circle round the body


class Square(NamedTuple):
    left: float
    top: float
    side: float

    @classmethod
    def around(cls, x: float, y: float, side: float) -> "Square":
        return cls(x - side / 2, y - side / 2, side)

    @classmethod
    def around_box(cls, box: np.ndarray, margin: float = 1.3) -> "Square":
        left, top, right, bottom = box.tolist()
        return cls.around((left + right) / 2, (top + bottom) / 2, margin * max(bottom - top, right - left, 1))

    @property
    def box(self) -> np.ndarray:
        return np.array([self.left, self.top, self.left + self.side, self.top + self.side])

    def cut(self, image: np.ndarray, pixels: int) -> np.ndarray:
        """The square's part of the image, resized to `pixels` on a side, and black beyond the image's edges."""
        step = self.side / pixels
        to_image = np.array([(step, 0, self.left + step / 2 - 0.5), (0, step, self.top + step / 2 - 0.5)])
        return cv2.warpAffine(image, to_image, (pixels, pixels), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


class Person(NamedTuple):
    mask: np.ndarray
    """uint8, 0 or 1, over the square at any resolution."""
    keypoints: np.ndarray
    """COCO-17 (17, 3), in the image's pixels."""
    next_square: Square
    """Where to look in the next frame."""


PoseModel = Callable[[np.ndarray, Square], Person | None]
"""None where the square shows nobody."""


class BlazePose:
    """Google's landmark network: the "full" one, or another size of it from `path`.

    Threads can share it: each call takes an interpreter that is idle, and uses one core.
    """

    def __init__(self, path: Path | None = None) -> None:
        from gaitfuse.video.downloads import pose_weights

        path = path or pose_weights()
        with wrap_errors(path, "is not a TensorFlow Lite model", OSError, ValueError, RuntimeError):
            self._weights = path.read_bytes()
            network = self._new_interpreter()
        self._idle = [network]
        outputs = {int(output["shape"].prod()): output["index"] for output in network.get_output_details()}
        sizes = _LANDMARKS * _LANDMARK_VALUES, 1, _SIDE**2  # of the landmarks, the presence score and the mask
        if not outputs.keys() >= set(sizes):
            raise GaitfuseError(f"{path}: is not a BlazePose landmark model with a mask")
        self._input = network.get_input_details()[0]["index"]
        self._outputs = [outputs[size] for size in sizes]

    def _new_interpreter(self) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        network = Interpreter(model_content=self._weights, num_threads=1)
        network.allocate_tensors()
        return network

    def __call__(self, image: np.ndarray, square: Square) -> Person | None:
        try:
            network = self._idle.pop()
        except IndexError:
            network = self._new_interpreter()
        np.divide(square.cut(image, _SIDE), np.float32(255), out=network.tensor(self._input)()[0])
        network.invoke()
        landmarks, presence, logits = map(network.get_tensor, self._outputs)
        self._idle.append(network)
        if presence.item() < 0.5:
            return None
        landmarks = landmarks.reshape(_LANDMARKS, _LANDMARK_VALUES)
        points = landmarks[:, :2] * square.side / _SIDE + (square.left, square.top)
        # Visibility is near 0 for a far limb that is still placed well. Its square root is more like a confidence.
        confidence = (1 + np.exp(-landmarks[:, 3].clip(-30, 30))) ** -0.5
        keypoints = np.c_[points, confidence][list(FROM_MEDIAPIPE)].astype(np.float32)
        x, y = points[_BODY_CENTRE]
        radius = float(np.linalg.norm(points[_BODY_EDGE] - points[_BODY_CENTRE]))
        mask = (logits[0, ..., 0] > 0).view(np.uint8)
        return Person(mask, keypoints, Square.around(x, y, max(2.5 * radius, 8)))
