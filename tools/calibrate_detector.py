"""Measure the range of each activation in the detector's backbone, for its 8-bit graph.

    python tools/calibrate_detector.py VIDEO_OR_IMAGE...

The shipped ranges come from the middle frames of OpenCV's vtest.avi, two colour clips and three of KTH's videos.
"""

import json
import sys
from collections import defaultdict
from functools import partial

import cv2
import numpy as np

from gaitfuse.video.detector import network_input
from gaitfuse.video.detector_graph import BACKBONE, RANGES
from gaitfuse.video.detector_torch import TorchNetwork

QUANTISED_LAYERS = ("ResNetConvLayer", "ResNetShortCut", "ResNetBottleNeckLayer")


def middle_frame(path: str) -> np.ndarray:
    capture = cv2.VideoCapture(path)
    if (frames := capture.get(cv2.CAP_PROP_FRAME_COUNT)) > 1:
        capture.set(cv2.CAP_PROP_POS_FRAMES, frames // 2)
    return cv2.cvtColor(capture.read()[1], cv2.COLOR_BGR2RGB)


def main(paths: list[str]) -> None:
    network, seen = TorchNetwork(None, "cpu"), defaultdict(list)

    def record(name, _layer, _inputs, output):
        # Nothing is clipped: the rare large values are those of small people, whose boxes would loosen.
        seen[name] += output.min().item(), output.max().item()

    for name, layer in network.module.named_modules():
        if type(layer).__name__ in QUANTISED_LAYERS:
            layer.register_forward_hook(partial(record, name.removeprefix(BACKBONE)))
    for path in paths:
        network(network_input(middle_frame(path)))
    ranges = {name: [float(f"{end:.3g}") for end in (min(values), max(values))] for name, values in seen.items()}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(ends)}" for name, ends in ranges.items())
    RANGES.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main(sys.argv[1:])
