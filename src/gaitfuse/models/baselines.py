"""GaitBase, DeepGaitV2, SkeletonGait and SkeletonGait++: one residual network with three kinds of block."""

import torch
from torch import Tensor, nn

from gaitfuse.models.base import INPUT_CHANNELS, GaitModel
from gaitfuse.models.blocks import Conv, Neck, PartLinear, deep_stages, pool_strips, shallow_stages
from gaitfuse.models.config import BaselineConfig


class AttentionFusion(nn.Module):
    """SkeletonGait++: at every channel and position, a softmax over the two modalities weighs their sum."""

    def __init__(self, channels: int, narrow: int) -> None:
        super().__init__()
        self.scores = nn.Sequential(
            Conv(2 * channels, narrow, 1),
            Conv(narrow, narrow, 3),
            Conv(narrow, 2 * channels, 1, norm=False, slope=None),
        )

    def forward(self, silhouettes: Tensor, maps: Tensor) -> Tensor:
        silhouette_score, map_score = self.scores(torch.cat([silhouettes, maps], 1)).chunk(2, 1)
        return maps + (silhouettes - maps) * (silhouette_score - map_score).sigmoid()  # a softmax of two


class Baseline(GaitModel):
    def __init__(self, config: BaselineConfig) -> None:
        super().__init__(config, config.unit_length)
        widths, blocks = config.widths, config.blocks
        self.shallow = nn.ModuleDict({
            name: shallow_stages(INPUT_CHANNELS[name], widths[0], blocks[0], config.stem_stride)
            for name in self.spec.modalities
        })  # fmt: skip
        self.fusion = AttentionFusion(widths[0], config.fusion_width) if config.inputs == "both" else nn.Identity()
        self.deep = deep_stages(widths, blocks, config.block)
        self.head = PartLinear(config.parts, widths[-1], config.embedding)
        self.neck = Neck(config.parts, config.embedding) if config.neck else nn.Identity()

    def trunk_features(self, inputs: dict[str, Tensor]) -> list[Tensor]:
        return [self.deep(self.fusion(*(stages(inputs[name]) for name, stages in self.shallow.items())))]

    def project(self, feature_map: Tensor) -> Tensor:
        return self.neck(self.head(pool_strips(feature_map, self.config.parts)))
