"""The published weights of DETR ResNet-50, and what they mean."""

import re
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from gaitfuse.errors import wrap_errors

CLASSES, PERSON = 91, 1  # COCO's
MIN_PROBABILITY = 0.7  # of a box that counts as a person

# The published ResNet has timm's names, and timm would bring torchvision with it. Applied in order.
_RESNET_NAMES = [
    (r"conv_encoder\.model\.conv1", "model.embedder.embedder.convolution"),
    (r"conv_encoder\.model\.bn1", "model.embedder.embedder.normalization"),
    *((rf"conv_encoder\.model\.layer{stage + 1}", f"model.encoder.stages.{stage}.layers") for stage in range(4)),
    *((rf"\.conv{layer + 1}\.", f".layer.{layer}.convolution.") for layer in range(3)),
    *((rf"\.bn{layer + 1}\.", f".layer.{layer}.normalization.") for layer in range(3)),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
]


def read_weights(path: Path) -> dict[str, np.ndarray]:
    """With the backbone's names as Transformers' own ResNet has them."""
    weights = {}
    with wrap_errors(path, "is damaged; delete it and it will be fetched again", SafetensorError, OSError):
        for name, array in load_file(path).items():
            for pattern, replacement in _RESNET_NAMES if "backbone" in name else ():
                name = re.sub(pattern, replacement, name)
            weights[name] = array
    return weights
