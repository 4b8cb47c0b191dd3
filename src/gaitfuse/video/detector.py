"""Finding people in one frame. It only starts and checks tracks, so it runs about once a second."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import transformers
from huggingface_hub import constants as hub
from safetensors import SafetensorError
from safetensors.torch import load_file

from gaitfuse.errors import GaitfuseError, format_list, wrap_errors
from gaitfuse.models.devices import RANDOM_LOCK, choose_device
from gaitfuse.video.downloads import detector_weights

Detector = Callable[[np.ndarray], np.ndarray]
"""An RGB image to (people, 4): left, top, right and bottom in pixels."""

_INPUT_PIXELS, _MAX_UPSCALE = 640 * 360, 2.0
_MEAN, _STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)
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
# Settings by which a configuration can name code to import, kernels to download, or weights in another format.
_CODE_SETTINGS = re.compile("^_|implementation|auto_map|quantization_config|transformers_weights")

if hasattr(os, "register_at_fork"):  # OpenMP's threads are gone in a forked child, and torch would wait for them
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class DetrDetector:
    """DETR ResNet-50, or any detector of its family that Transformers loads from `folder`."""

    def __init__(self, folder: Path | None = None, device: str = "auto") -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._device = choose_device(device)
        with RANDOM_LOCK:  # Transformers also patches torch while it builds a model, so one loads at a time
            network = _load_default() if folder is None else _load_folder(folder)
        self._network = network.to(self._device, memory_format=torch.channels_last).eval()
        people = [label for label, name in network.config.id2label.items() if name.lower() == "person"]
        if not people:
            raise GaitfuseError(f"{folder}: the detector has no class named person")
        self._person = people[0]

    @torch.inference_mode()
    def __call__(self, image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        scale = min(np.sqrt(_INPUT_PIXELS / (height * width)), _MAX_UPSCALE)
        size = [max(32 * round(side * scale / 32), 32) for side in (width, height)]
        small = cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
        pixels = torch.from_numpy((small / np.float32(255) - _MEAN) / _STD)[None].permute(0, 3, 1, 2)
        output = self._network(pixels.to(self._device))
        logits = output.logits[0]
        if logits.shape[1] > self._network.config.num_labels:  # with a "no object" class, the classes compete
            scores, threshold = logits.softmax(-1), 0.7
        else:
            scores, threshold = logits.sigmoid(), 0.45
        centres, sizes = np.hsplit(output.pred_boxes[0, scores[:, self._person] > threshold].cpu().numpy(), 2)
        return np.hstack([centres - sizes / 2, centres + sizes / 2]) * (width, height, width, height)


def _load_default() -> Any:
    path, weights = detector_weights(), {}
    with wrap_errors(path, "is damaged; delete it and it will be fetched again", SafetensorError, OSError):
        for name, tensor in load_file(path).items():
            for pattern, replacement in _RESNET_NAMES if "backbone" in name else ():
                name = re.sub(pattern, replacement, name)
            weights[name] = tensor
    labels = {label: "person" if label == 1 else str(label) for label in range(91)}
    config = transformers.DetrConfig(
        backbone_config=transformers.ResNetConfig(out_features=["stage4"]), id2label=labels
    )
    network, report = transformers.DetrForObjectDetection.from_pretrained(
        None, config=config, state_dict=weights, output_loading_info=True
    )
    if report["missing_keys"]:
        raise GaitfuseError(f"{path}: does not fit DETR in transformers {transformers.__version__}")
    return network


def _load_folder(folder: Path) -> Any:
    # A wrong configuration can raise almost anything.
    with wrap_errors(folder, "is not a Transformers object detector with safetensors weights", Exception), _offline():
        if (folder / "adapter_config.json").exists():
            raise GaitfuseError(f"{folder}: is an adapter for another model; merge the two and save the result")
        settings = json.loads((folder / "config.json").read_bytes(), object_hook=_without_code_settings)
        config = transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)
        network, report = transformers.AutoModelForObjectDetection.from_pretrained(
            folder,
            config=config,
            local_files_only=True,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    if missing := report["missing_keys"]:  # Transformers would fill them at random
        raise GaitfuseError(f"{folder}: has no weights for {format_list(sorted(missing), 2)}")
    return network


def _without_code_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if not _CODE_SETTINGS.search(key)}


@contextmanager
def _offline() -> Iterator[None]:
    """Despite `local_files_only`, Transformers asks the model hub about a backbone that a configuration names."""
    before, hub.HF_HUB_OFFLINE = hub.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        hub.HF_HUB_OFFLINE = before
