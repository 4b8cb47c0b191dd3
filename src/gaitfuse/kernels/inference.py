"""A network rewritten for embedding on the CPU: each convolution and all that finishes it become one kernel call."""

import copy
from functools import cache, partial
from typing import cast

import torch
from torch import Tensor, nn

from gaitfuse.kernels import pooling
from gaitfuse.kernels.convolution import PackedConv, suits_winograd, with_span
from gaitfuse.kernels.memory import allocate
from gaitfuse.kernels.tensors import as_array, as_tensor, launch, workers
from gaitfuse.kernels.vector import LANES
from gaitfuse.models.base import GaitModel
from gaitfuse.models.baselines import AttentionFusion
from gaitfuse.models.blocks import Conv, NormAct
from gaitfuse.models.gaitmaff import WFFM, AdaptiveFusion, HalveFrames


def fuse(model: GaitModel) -> GaitModel:
    """A copy that gives the same embeddings, and takes no gradients."""
    fused = copy.deepcopy(model).cpu().float().eval().requires_grad_(False)
    _fuse_children(fused)
    if fused.config.temporal_pooling == "max":
        fused.over_time = _maximum_over_time  # type: ignore[method-assign]
    return fused


def _maximum_over_time(features: Tensor) -> Tensor:
    batch, channels, time, height, width = features.shape
    if channels % LANES:
        return features.amax(2)
    out = allocate(batch, 1, height, width, channels)
    for clip, pooled in zip(as_array(features), out, strict=True):
        launch(pooling.over_time, clip.reshape(time, -1), pooled.reshape(-1), workers())
    return as_tensor(out, 4)


def _fuse_children(parent: nn.Module) -> None:
    for name, child in parent.named_children():
        if isinstance(child, Conv):
            setattr(parent, name, _FusedConv(child))
        elif isinstance(child, WFFM) and suits_winograd(child.whole.conv.weight, 1):
            setattr(parent, name, _FusedWFFM(child))
        elif isinstance(child, AttentionFusion):
            setattr(parent, name, _FusedAttention(child))
        elif isinstance(child, HalveFrames):
            setattr(parent, name, _FusedHalving())
        else:
            _fuse_children(child)
            if isinstance(child, AdaptiveFusion):
                child.__class__ = _FusionInPlace


def _affine(finish: NormAct, channels: int) -> tuple[Tensor, Tensor]:
    """The scale and the shift that batch normalisation amounts to once its statistics are fixed."""
    norm = finish.norm
    if norm is None or norm.running_var is None or norm.running_mean is None:
        return torch.ones(channels), torch.zeros(channels)
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return scale, norm.bias - norm.running_mean * scale


def _scaled(layer: nn.Module, scale: Tensor) -> Tensor:
    return with_span(layer.get_parameter("conv.weight")) * scale.view(-1, 1, 1, 1, 1)


class _FusedConv(nn.Module):
    def __init__(self, layer: Conv) -> None:
        super().__init__()
        scale, shift = _affine(layer.finish, layer.conv.out_channels)
        bias = shift if layer.conv.bias is None else shift + scale * layer.conv.bias
        self.packed = cache(partial(PackedConv, _scaled(layer, scale), layer.stride, bias, layer.finish.slope))

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        packed = self.packed(x.ndim == 4)  # after temporal pooling, a walk is one image
        return as_tensor(packed(as_array(x), None if shortcut is None else as_array(shortcut)), x.ndim)


class _FusedWFFM(nn.Module):
    """The regions write straight into the whole body's output: on top of it, or beside it in WFFM′."""

    def __init__(self, layer: WFFM) -> None:
        super().__init__()
        width, slope = layer.whole.conv.out_channels, layer.finish.slope
        self.local_start = width if layer.concatenate else 0
        self.channels = width + self.local_start
        self.bands = layer.bands
        scale, shift = _affine(layer.finish, self.channels)
        if layer.concatenate:
            self.whole = PackedConv(_scaled(layer.whole, scale[:width]), 1, shift[:width], slope)
            scale, shift = scale[width:], shift[width:]
        else:
            self.whole = PackedConv(_scaled(layer.whole, scale * layer.global_weight))
            scale = scale * layer.local_weight
        self.regions = [PackedConv(_scaled(region, scale), 1, shift, slope) for region in layer.regions]

    def forward(self, x: Tensor) -> Tensor:
        clips = as_array(x)
        out = allocate(*clips.shape[:4], self.channels)
        self.whole.fill(out, clips, None, (0, clips.shape[2]))
        for region, band in zip(self.regions, self.bands, strict=True):
            region.fill(out, clips, None if self.local_start else out, band, self.local_start)
        return as_tensor(out, 5)


class _FusionInPlace(AdaptiveFusion):
    """Nothing needs the stems' outputs afterwards, and fresh memory would cost more than these steps."""

    def forward(self, silhouettes: Tensor, maps: Tensor) -> Tensor:
        added = silhouettes.add_(maps)
        return added.addcmul_(added, self.attention(added).sigmoid_())


class _FusedAttention(nn.Module):
    """The first convolution reads each modality where it lies, and the last gives the two scores' difference."""

    def __init__(self, layer: AttentionFusion) -> None:
        super().__init__()
        first, middle, last = cast(list[Conv], list(layer.scores))
        scale, shift = _affine(first.finish, first.conv.out_channels)
        from_silhouettes, from_maps = _scaled(first, scale).chunk(2, 1)
        self.first = PackedConv(from_silhouettes), PackedConv(from_maps, 1, shift, first.finish.slope)
        self.middle, self.last = _FusedConv(middle).packed(), PackedConv(torch.sub(*last.conv.weight.chunk(2)))

    def forward(self, silhouettes: Tensor, maps: Tensor) -> Tensor:
        narrow = self.first[1](as_array(maps), self.first[0](as_array(silhouettes)))
        return maps.lerp_(silhouettes, as_tensor(self.last(self.middle(narrow)), 5).sigmoid_())


class _FusedHalving(HalveFrames):
    def forward(self, x: Tensor) -> Tensor:
        batch, channels, time, height, width = x.shape
        if channels % LANES:
            return super().forward(x)
        out = allocate(batch * time, height // 2, width // 2, channels)
        launch(pooling.halve, as_array(x).reshape(-1, height, width, channels), out, workers())
        return as_tensor(out.reshape(batch, time, *out.shape[1:]), 5)
