"""One person's mask and keypoints from a square around them."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from gaitfuse.errors import GaitfuseError, wrap_errors
from gaitfuse.features.skeleton import FROM_MEDIAPIPE
from gaitfuse.threads import usable_cores
from gaitfuse.video.downloads import pose_weights

_SIDE = 256


class Square(NamedTuple):
    left: float
    top: float
    side: float

    @classmethod
    def around(cls, x: float, y: float, side: float) -> "Square":
        return cls(x - side / 2, y - side / 2, side)

    def cut(self, image: np.ndarray, pixels: int) -> np.ndarray:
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
    """Google's landmark network: the "full" one, or another size of it from `path`."""

    def __init__(self, path: Path | None = None) -> None:
        path = path or pose_weights()
        with wrap_errors(path, "is not a TensorFlow Lite model", OSError, ValueError, RuntimeError):
            self._network = Interpreter(model_content=path.read_bytes(), num_threads=min(usable_cores(), 4))
            self._network.allocate_tensors()
        outputs = {int(output["shape"].prod()): output["index"] for output in self._network.get_output_details()}
        if not {195, 1, _SIDE**2} <= outputs.keys():
            raise GaitfuseError(f"{path}: is not a BlazePose landmark model with a mask")
        self._input, self._outputs = (
            self._network.get_input_details()[0]["index"],
            [outputs[size] for size in (195, 1, _SIDE**2)],
        )

    def __call__(self, image: np.ndarray, square: Square) -> Person | None:
        np.divide(square.cut(image, _SIDE), np.float32(255), out=self._network.tensor(self._input)()[0])
        self._network.invoke()
        landmarks, presence, logits = map(self._network.get_tensor, self._outputs)
        if presence.item() < 0.5:
            return None
        landmarks = landmarks.reshape(39, 5)
        points = landmarks[:, :2] * square.side / _SIDE + (square.left, square.top)
        # Its visibility is near 0 for a far limb that it still places well; the root is nearer to others' confidence.
        confidence = (1 + np.exp(-landmarks[:, 3].clip(-30, 30))) ** -0.5
        keypoints = np.c_[points, confidence][list(FROM_MEDIAPIPE)].astype(np.float32)
        following = Square.around(
            points[33, 0], points[33, 1], max(2.5 * float(np.linalg.norm(points[34] - points[33])), 8)
        )
        return Person((logits[0, ..., 0] > 0).view(np.uint8), keypoints, following)
