"""Layers for embedding on the CPU: a convolution, its normalisation, shortcut and activation are one kernel call."""

from functools import cache, partial
from typing import cast

import torch
from torch import Tensor, nn

from gaitfuse.acceleration.support import (
    is_exactly,
    supports_conv_block,
    supports_input,
    supports_strips,
    supports_wffm,
    supports_wffm_input,
)
from gaitfuse.kernels import pooling
from gaitfuse.kernels.convolution import PackedConv, suits_strips, with_span
from gaitfuse.kernels.memory import allocate
from gaitfuse.kernels.tensors import as_array, as_tensor, launch, workers
from gaitfuse.kernels.vector import LANES
from gaitfuse.models.baselines import AttentionFusion
from gaitfuse.models.blocks import Conv, HalveFrames, InStrips, NormAct
from gaitfuse.models.gaitmaff import WFFM, AdaptiveFusion
from gaitfuse.models.pooled import TemporalPooling


def fuse(model: nn.Module, builtin: bool = False, half: bool = False) -> None:
    """Rewrite, in place, the blocks of a frozen model on the CPU. They keep their attributes.

    The fusion modules overwrite their inputs, which is known to be safe only in a `builtin` network.
    With `half`, convolutions multiply in bfloat16.
    """
    for layer in list(model.modules()):
        if supports_conv_block(layer):
            _FusedConv.convert(layer, half)
        elif supports_strips(layer):
            layer.__class__ = _FusedStrips
        elif supports_wffm(layer):
            _FusedWFFM.convert(layer, half)
        elif builtin and isinstance(layer, AttentionFusion):
            _FusedAttention.convert(layer)
        elif builtin and isinstance(layer, AdaptiveFusion):
            layer.__class__ = _FusionInPlace
        elif builtin and isinstance(layer, HalveFrames):
            layer.__class__ = _FusedHalving
        elif isinstance(layer, TemporalPooling) and is_exactly(layer, TemporalPooling) and layer.mode == "max":
            layer.__class__ = _KernelMaxPooling


def scale_and_shift(finish: NormAct, channels: int) -> tuple[Tensor, Tensor]:
    """What batch normalisation amounts to once its statistics are fixed."""
    norm = finish.norm
    if norm is None or norm.running_var is None or norm.running_mean is None:
        return torch.ones(channels), torch.zeros(channels)
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return scale, norm.bias - norm.running_mean * scale


def _scaled_weight(block: nn.Module, scale: Tensor) -> Tensor:
    return with_span(block.get_parameter("conv.weight")) * scale.view(-1, 1, 1, 1, 1)


def _pack(block: Conv, half: bool = False, few_pixels: bool = False, strip: int = 0) -> PackedConv:
    scale, shift = scale_and_shift(block.finish, block.conv.out_channels)
    bias = shift if block.conv.bias is None else shift + scale * block.conv.bias
    weight, stride = _scaled_weight(block, scale), block.conv.stride[-1]
    return PackedConv(weight, stride, bias, block.finish.slope, few_pixels, strip, half)


class _FusedConv(Conv):
    @classmethod
    def convert(cls, layer: Conv, half: bool) -> None:
        # Packed on first use, from a shallow twin: a reference to the layer itself would be a cycle.
        twin = Conv.__new__(Conv)
        vars(twin).update(vars(layer))
        layer.__class__ = cls
        vars(layer)["packed"] = cache(partial(_pack, twin, half))

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if not self._supports(x, shortcut):
            return super().forward(x, shortcut)
        packed = vars(self)["packed"](x.ndim == 4)  # after temporal pooling, a walk is one image
        return as_tensor(packed(as_array(x), None if shortcut is None else as_array(shortcut)), x.ndim)

    def _supports(self, x: Tensor, shortcut: Tensor | None) -> bool:
        conv = self.conv
        if not supports_input(x, conv.in_channels, 5, 4 if self.span == 1 else 5):
            return False
        if shortcut is None:
            return True
        height, width = (-(-size // conv.stride[-1]) for size in x.shape[-2:])
        return (
            shortcut.shape == (len(x), conv.out_channels, *x.shape[2:-2], height, width) and shortcut.dtype == x.dtype
        )


class _FusedStrips(InStrips):
    """The kernel keeps the strips apart where they lie."""

    def forward(self, x: Tensor) -> Tensor:
        for block in cast(list[_FusedConv], self):
            rows, left_over = divmod(x.shape[3], self.count)
            if suits_strips(rows) and not left_over and supports_input(x, block.conv.in_channels, 5):
                x = as_tensor(vars(block)["packed"](False, rows)(as_array(x)), 5)
            else:
                x = InStrips(self.count, block)(x)
        return x


class _FusedWFFM(WFFM):
    """The regions write straight into the whole body's output: on top of it, or beside it in WFFM′."""

    packed_whole: PackedConv
    packed_regions: list[PackedConv]

    @classmethod
    def convert(cls, layer: WFFM, half: bool) -> None:
        pack = partial(PackedConv, half=half)
        width, slope = layer.whole.conv.out_channels, layer.finish.slope
        scale, shift = scale_and_shift(layer.finish, 2 * width if layer.concatenate else width)
        if layer.concatenate:
            whole = pack(_scaled_weight(layer.whole, scale[:width]), 1, shift[:width], slope)
            scale, shift = scale[width:], shift[width:]
        else:
            whole = pack(_scaled_weight(layer.whole, scale * layer.global_weight))
            scale = scale * layer.local_weight
        regions = [pack(_scaled_weight(region, scale), 1, shift, slope) for region in layer.regions]
        layer.__class__ = cls
        vars(layer).update(packed_whole=whole, packed_regions=regions)

    def forward(self, x: Tensor) -> Tensor:
        if not supports_wffm_input(self, x):
            return super().forward(x)
        clips, width = as_array(x), self.packed_whole.outputs
        local_start = width if self.concatenate else 0
        out = allocate(*clips.shape[:4], local_start + width)
        self.packed_whole.fill(out, clips, None, (0, clips.shape[2]))
        for region, band in zip(self.packed_regions, self.bands, strict=True):
            region.fill(out, clips, None if self.concatenate else out, band, local_start)
        return as_tensor(out, 5)


class _FusionInPlace(AdaptiveFusion):
    """Nothing needs the stems' outputs afterwards, and allocating would cost more than these steps."""

    def forward(self, silhouettes: Tensor, maps: Tensor) -> Tensor:
        added = silhouettes.add_(maps)
        return added.addcmul_(added, self.attention(added).sigmoid_())


class _FusedAttention(AttentionFusion):
    """The first convolution reads the modalities without joining them, and the last gives the scores' difference."""

    packed: tuple[PackedConv, ...]

    @classmethod
    def convert(cls, layer: AttentionFusion) -> None:
        first, middle, last = cast(list[Conv], list(layer.scores))
        scale, shift = scale_and_shift(first.finish, first.conv.out_channels)
        from_silhouettes, from_maps = _scaled_weight(first, scale).chunk(2, 1)
        layer.__class__ = cls
        vars(layer)["packed"] = (
            PackedConv(from_silhouettes),
            PackedConv(from_maps, 1, shift, first.finish.slope),
            _pack(middle),
            PackedConv(torch.sub(*last.conv.weight.chunk(2))),
        )

    def forward(self, silhouettes: Tensor, maps: Tensor) -> Tensor:
        from_silhouettes, from_maps, middle, last = self.packed
        narrow = from_maps(as_array(maps), from_silhouettes(as_array(silhouettes)))
        return maps.lerp_(silhouettes, as_tensor(last(middle(narrow)), 5).sigmoid_())


class _FusedHalving(HalveFrames):
    def forward(self, x: Tensor) -> Tensor:
        batch, channels, time, height, width = x.shape
        if channels % LANES:
            return super().forward(x)
        out = allocate(batch * time, height // 2, width // 2, channels)
        launch(pooling.halve, as_array(x).reshape(-1, height, width, channels), out, workers())
        return as_tensor(out.reshape(batch, time, *out.shape[1:]), 5)


class _KernelMaxPooling(TemporalPooling):
    def forward(self, features: Tensor, counted: Tensor | None = None) -> Tensor:
        channels = features.shape[1]
        if counted is not None or channels % LANES or not supports_input(features, channels, 5):
            return super().forward(features, counted)
        batch, _, time, height, width = features.shape
        out = allocate(batch, 1, height, width, channels)
        for clip, pooled in zip(as_array(features), out, strict=True):
            launch(pooling.over_time, clip.reshape(time, -1), pooled.reshape(-1), workers())
        return as_tensor(out, 4)
