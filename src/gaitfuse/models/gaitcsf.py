"""GaitCSF, with the numbers of its paper's equations. Pooled features are (batch, channel, height, width)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitfuse.models.base import INPUT_CHANNELS, GaitModel
from gaitfuse.models.blocks import Conv, PartLinear, deep_stages, pool_strips, shallow_stages
from gaitfuse.models.config import GaitCSFConfig


class CFS(nn.Module):
    """Equations 7 to 11: gate half of each group by channel and half by position, shuffle, and add the input."""

    def __init__(self, channels: int, groups: int) -> None:
        super().__init__()
        self.groups = groups
        shape = (groups, channels // (2 * groups), 1, 1)
        self.channel_weight, self.channel_bias = nn.Parameter(torch.zeros(shape)), nn.Parameter(torch.ones(shape))
        self.spatial_weight, self.spatial_bias = nn.Parameter(torch.zeros(shape)), nn.Parameter(torch.ones(shape))

    def forward(self, x: Tensor) -> Tensor:
        by_channel, by_position = x.unflatten(1, (self.groups, 2, -1)).unbind(2)  # (batch, group, channel, h, w)
        gate = (self.channel_weight * by_channel.mean((3, 4), keepdim=True) + self.channel_bias).sigmoid()
        normalised = functional.layer_norm(by_position, by_position.shape[2:])
        spatial = normalised * (self.spatial_weight * normalised + self.spatial_bias).sigmoid()
        return x + torch.cat([by_channel * gate, spatial], 2).transpose(1, 2).flatten(1, 2)


def _fourier_basis(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    steps = torch.arange(size, device=device)
    angles = (steps[:, None] * steps % size) * (2 * math.pi / size)
    return angles.cos() / math.sqrt(size), angles.sin() / math.sqrt(size)


def spectrum(x: Tensor) -> Tensor:
    """Equation 12, orthonormal. At these sizes matrix products beat an FFT, and they compile and export anywhere."""
    with torch.autocast(x.device.type, enabled=False):
        cos_down, sin_down = _fourier_basis(x.shape[-2], x.device)
        cos_across, sin_across = _fourier_basis(x.shape[-1], x.device)
        even, odd = x.float() @ cos_across, x.float() @ sin_across
        real, imaginary = cos_down @ even - sin_down @ odd, sin_down @ even + cos_down @ odd
        return (real * real + imaginary * imaginary).clamp(min=1e-20).sqrt()  # a root of 0 has no finite slope


class SFL(nn.Module):
    """Equations 12 to 19: weigh the input by what its spectrum and its neighbourhoods show."""

    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        narrow = max(channels // reduction, 1)
        self.frequency = nn.Sequential(Conv(channels, narrow, 1), Conv(narrow, channels, 1))
        self.spatial = nn.Sequential(Conv(channels, narrow, 3), Conv(narrow, channels, 1))
        self.modulation = Conv(2 * channels, channels, 3, slope=None)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.modulation(torch.cat([self.frequency(spectrum(x)), self.spatial(x)], 1)).sigmoid()


class GaitCSF(GaitModel):
    def __init__(self, config: GaitCSFConfig) -> None:
        super().__init__(config)
        widths, blocks = config.widths, config.blocks
        self.trunks, self.refiners = nn.ModuleDict(), nn.ModuleDict()
        for name in config.trunks:
            shallow = shallow_stages(INPUT_CHANNELS[name], widths[0], blocks[0], config.stem_stride)
            self.trunks[name] = nn.Sequential(shallow, deep_stages(widths, blocks))
            self.refiners[name] = nn.Sequential(
                CFS(widths[-1], config.cfs_groups) if config.cfs else nn.Identity(),
                SFL(widths[-1], config.sfl_reduction) if config.sfl else nn.Identity(),
            )
        self.head = PartLinear(config.parts, len(config.trunks) * widths[-1], config.embedding)

    def trunk_features(self, inputs: dict[str, Tensor]) -> list[Tensor]:
        if "stacked" in self.trunks:
            inputs = inputs | {"stacked": torch.cat([inputs["silhouettes"], inputs["keypoints"]], 1)}
        return [trunk(inputs[name]) for name, trunk in self.trunks.items() if name in inputs]

    def refine(self, pooled: Tensor) -> Tensor:
        branches = pooled.chunk(len(self.refiners), 1)
        return torch.cat([refiner(branch) for refiner, branch in zip(self.refiners.values(), branches, strict=True)], 1)

    def project(self, feature_map: Tensor) -> Tensor:
        return self.head(pool_strips(feature_map, self.config.parts))
