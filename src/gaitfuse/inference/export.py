"""A model as an ONNX file that takes any number of frames."""

import copy
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from gaitfuse.errors import require_extra
from gaitfuse.files import write_atomically
from gaitfuse.models.base import GaitModel
from gaitfuse.models.card import METADATA_KEY
from gaitfuse.models.file import model_fingerprint
from gaitfuse.walk import HEIGHT, WIDTH

INPUT_NAMES = {"silhouettes": "silhouettes", "keypoints": "maps"}


class _Streaming(nn.Module):
    """The network, and a way to feed it a long walk in pieces."""

    def __init__(self, model: GaitModel) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, clips: tuple[Tensor, ...], context: Tensor, carried: Tensor, share: Tensor
    ) -> tuple[Tensor, Tensor]:
        config = self.model.config
        given = dict(zip(config.modalities, clips, strict=True))
        time = torch.arange(clips[0].shape[2]).view(-1, 1, 1)
        own = (time >= context[0]) & (time < clips[0].shape[2] - context[1])
        features = self.model.frame_features(given.get("silhouettes"), given.get("keypoints"))
        if config.temporal_pooling == "max":
            trunks = [(trunk.where(own, -torch.inf) if config.temporal_radius else trunk).amax(2) for trunk in features]
        else:
            trunks = [(trunk * own).sum(2) / own.sum() for trunk in features]
        if not config.needs_every_input:  # a blank input stands for an absent one
            trunks = [
                trunk * (clip.amax((1, 2, 3, 4)) > 0).view(-1, 1, 1, 1)
                for trunk, clip in zip(trunks, clips, strict=True)
            ]
        pooled = self.model.merge(carried, torch.cat(trunks, 1), share)
        return self.model.embed(self.model.refine(pooled)), pooled


def export_onnx(model: GaitModel, path: Path) -> None:
    """Inputs `silhouettes` and `maps`, as far as the model takes them; output `embedding`. See docs/formats.md."""
    require_extra("onnx", "onnx", "onnxscript")
    import onnx

    model = copy.deepcopy(model).cpu().float().eval()
    config = model.config
    clips = tuple(
        clip.clone() for clip in config.unstack(torch.zeros(2, config.channels, 3, HEIGHT, WIDTH)) if clip is not None
    )
    with torch.no_grad():
        pooled_shape = model.pool(*config.unstack(torch.zeros(1, config.channels, 1, HEIGHT, WIDTH))).shape
    nothing = np.full(pooled_shape, -np.inf if config.temporal_pooling == "max" else 0, np.float32)
    defaults: dict[str, np.ndarray] = {
        "context": np.zeros(2, np.int64),
        "carried": nothing,
        "share": np.ones(1, np.float32),
    }
    free = {0: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it mentions libraries that no model here uses
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Streaming(model).eval(),
            (clips, *map(torch.from_numpy, defaults.values())),
            input_names=[*(INPUT_NAMES[name] for name in config.modalities), *defaults],
            output_names=["embedding", "pooled"],
            dynamic_shapes=((free,) * len(clips), None, None, None),
            verbose=False,
        )
    assert program is not None
    exported = program.model_proto
    # An input that is also an initialiser is optional.
    exported.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in defaults.items())
    for node in exported.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that exported it
    onnx.helper.set_model_props(
        exported, {METADATA_KEY: model.card.model_dump_json(), "fingerprint": model_fingerprint(model)}
    )
    write_atomically(path, exported.SerializeToString())
