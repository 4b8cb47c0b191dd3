"""GaitGraph2's layers for embedding on the CPU. To the kernels, (batch, channel, time, joint) is an image."""

from typing import Any

import torch
from torch import Tensor, nn

from gaitfuse.acceleration.inference import scale_and_shift
from gaitfuse.acceleration.support import supports_input
from gaitfuse.kernels.convolution import PackedConv
from gaitfuse.kernels.tensors import as_array, as_tensor
from gaitfuse.models.gaitgraph2 import GraphConv, Layer


def fuse_graph_layers(model: nn.Module) -> None:
    """Rewrite, in place, a frozen network of our own. The kernels check no bounds, so nobody may have changed it."""
    for layer in list(model.modules()):
        if isinstance(layer, Layer):
            (_FusedSpatial if isinstance(layer.conv, GraphConv) else _FusedTemporal).convert(layer)


class _FusedTemporal(Layer):
    """Each joint alone, over one frame or several."""

    conv: nn.Conv2d
    packed: PackedConv

    @classmethod
    def convert(cls, layer: Any) -> None:
        scale, shift = scale_and_shift(layer.finish, layer.conv.out_channels)
        weight = (layer.conv.weight * scale.view(-1, 1, 1, 1))[..., None]
        layer.__class__ = cls
        vars(layer)["packed"] = PackedConv(weight, 1, shift + scale * layer.conv.bias, layer.finish.slope)

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if not supports_input(x, self.conv.in_channels, 4):
            return super().forward(x, shortcut)
        if self.packed.span == 1:
            return as_tensor(self.packed(as_array(x), None if shortcut is None else as_array(shortcut)), 4)
        every_frame = self.packed(as_array(x).swapaxes(1, 2)).swapaxes(1, 2)
        return as_tensor(every_frame[:, :, :: self.conv.stride[0]], 4)


class _FusedSpatial(Layer):
    conv: GraphConv
    packed: PackedConv
    mixing: Tensor
    """(to, from · distance)."""
    shift: Tensor

    @classmethod
    def convert(cls, layer: Any) -> None:
        pointwise, edges = layer.conv.pointwise, layer.conv.edges()
        scale, shift = scale_and_shift(layer.finish, pointwise.out_channels // len(edges))
        scale = scale.repeat(len(edges))
        packed = PackedConv(pointwise.weight * scale.view(-1, 1, 1, 1), 1, scale * pointwise.bias)
        layer.__class__ = cls
        vars(layer).update(packed=packed, mixing=edges.permute(2, 1, 0).flatten(1), shift=shift)

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if not supports_input(x, self.conv.pointwise.in_channels, 4):
            return super().forward(x, shortcut)
        batch, _, time, joints = x.shape
        by_distance = torch.from_numpy(self.packed(as_array(x))).view(batch * time, -1, len(self.shift))
        mixed = torch.baddbmm(self.shift, self.mixing.expand(batch * time, -1, -1), by_distance).relu_()
        return mixed.view(batch, time, joints, -1).permute(0, 3, 1, 2)
