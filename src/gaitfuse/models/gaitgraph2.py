"""GaitGraph2 (Teepe et al., CVPR Workshops 2022): residual graph convolutions on (batch, channel, time, joint)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from gaitfuse.errors import GaitfuseError
from gaitfuse.models.blocks import RELU, NormAct
from gaitfuse.models.rival_configs import GaitGraph2Config
from gaitfuse.models.skeleton_graphs import GRAPHS, as_openpose, fill_gaps, joints_motion_and_bones
from gaitfuse.walk import JOINTS

_INPUTS, _CHANNELS = 3, 5
_DISTANCES = 3  # of the adjacency's four, as in OpenGait


class GraphConv(nn.Module):
    adjacency: Tensor

    def __init__(self, inputs: int, outputs: int, joints: int) -> None:
        super().__init__()
        self.register_buffer("adjacency", GRAPHS[joints].adjacency(), persistent=False)
        self.importance = nn.Parameter(torch.ones(self.adjacency.shape))
        self.pointwise = nn.Conv2d(inputs, _DISTANCES * outputs, 1)

    def edges(self) -> Tensor:
        """The weights of (distance, from, to)."""
        return (self.adjacency * self.importance)[:_DISTANCES]

    def forward(self, x: Tensor) -> Tensor:
        by_distance = self.pointwise(x).unflatten(1, (_DISTANCES, -1))
        return torch.einsum("bkctv,kvw->bctw", by_distance, self.edges())


class Layer(nn.Module):
    def __init__(self, conv: nn.Module, outputs: int, slope: float | None = RELU) -> None:
        super().__init__()
        self.conv, self.finish = conv, NormAct(outputs, slope=slope)

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        return self.finish(self.conv(x), shortcut)


def _pointwise(inputs: int, outputs: int, slope: float | None = RELU) -> Layer:
    return Layer(nn.Conv2d(inputs, outputs, 1), outputs, slope)


def _spatial(inputs: int, outputs: int, joints: int) -> Layer:
    return Layer(GraphConv(inputs, outputs, joints), outputs)


def _temporal(channels: int, stride: int = 1) -> Layer:
    return Layer(nn.Conv2d(channels, channels, (9, 1), (stride, 1), (4, 0)), channels)


class Bottleneck(nn.Module):
    """`middle` has `narrow` channels, and takes every `stride`-th frame."""

    def __init__(self, inputs: int, narrow: int, outputs: int, middle: Layer, stride: int = 1) -> None:
        super().__init__()
        self.down, self.middle, self.up = _pointwise(inputs, narrow), middle, _pointwise(narrow, outputs)
        self.shortcut = _pointwise(inputs, outputs, None) if inputs != outputs or stride > 1 else nn.Identity()
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        return self.up(self.middle(self.down(x)), self.shortcut(x[:, :, :: self.stride]))


def _unit(inputs: int, outputs: int, stride: int, config: GaitGraph2Config) -> nn.Sequential:
    narrow = outputs // config.reduction
    return nn.Sequential(
        Bottleneck(inputs, narrow, outputs, _spatial(narrow, narrow, config.joints)),
        Bottleneck(outputs, narrow, outputs, _temporal(narrow, stride), stride),
    )


def _branch(widths: Sequence[int], config: GaitGraph2Config) -> nn.Sequential:
    plain = nn.Sequential(_spatial(_CHANNELS, widths[0], config.joints), _temporal(widths[0]))
    units = (_unit(inputs, outputs, 1, config) for inputs, outputs in pairwise(widths))
    return nn.Sequential(nn.BatchNorm2d(_CHANNELS), nn.Sequential(plain, *units))


class GaitGraph2(nn.Module):
    def __init__(self, config: GaitGraph2Config) -> None:
        super().__init__()
        self.config = config
        self.branches = nn.ModuleList(_branch(config.branch_widths, config) for _ in range(_INPUTS))
        self.backbone, inputs = nn.Sequential(), _INPUTS * config.branch_widths[-1]
        for outputs in config.widths:
            self.backbone.append(_unit(inputs, outputs, 1 if self.backbone and inputs == outputs else 2, config))
            inputs = outputs
        self.head = nn.Linear(inputs, config.embedding)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, silhouettes: Tensor | None, keypoints: Tensor | None) -> Tensor:
        """The walk's embedding, joined by those of it reversed in time and of it with left and right exchanged.

        Training repeats the first in place of the others, which keeps the shape and the cosine distances.
        """
        if keypoints is None or keypoints.shape[2:] != (JOINTS, 3):
            given = None if keypoints is None else tuple(keypoints.shape)
            raise GaitfuseError(f"gaitgraph2 needs keypoints of (batch, time, {JOINTS}, 3), not {given}")
        graph = GRAPHS[self.config.joints]
        if self.config.joints != JOINTS:
            keypoints = as_openpose(keypoints)
        if self.config.fill_gaps:
            keypoints = fill_gaps(keypoints)
        inputs = joints_motion_and_bones(keypoints, graph.parents)
        if self.training:
            return self._embed(inputs).repeat(1, 3)[:, None]
        versions = keypoints.flip(1), keypoints[:, :, list(graph.mirrored)]
        others = (joints_motion_and_bones(version, graph.parents, graph.test_centre) for version in versions)
        embeddings = self._embed(torch.stack([inputs, *others], 1).flatten(0, 1))
        return embeddings.view(-1, 1, 3 * self.config.embedding)

    def _embed(self, inputs: Tensor) -> Tensor:
        features = torch.cat([branch(inputs[:, index]) for index, branch in enumerate(self.branches)], 1)
        return self.head(self.backbone(features).mean((2, 3)))
