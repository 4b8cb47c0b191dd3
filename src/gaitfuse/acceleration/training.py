"""Layers for training on the CPU. Their parameters and their names stay as they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gaitfuse.acceleration.support import (
    is_exactly,
    supports_conv_block,
    supports_convolution,
    supports_input,
    supports_norm_act,
    supports_wffm,
    supports_wffm_input,
)
from gaitfuse.kernels import norm
from gaitfuse.kernels.convolution import (
    PackedConv,
    direct_gradients,
    suits_direct_gradients,
    suits_winograd,
    winograd_weight_gradient,
    with_span,
)
from gaitfuse.kernels.memory import allocate
from gaitfuse.kernels.tensors import as_array, as_tensor, launch, workers
from gaitfuse.kernels.vector import LANES
from gaitfuse.models.blocks import Conv, NormAct, ResidualBlock, as_clips, as_frames
from gaitfuse.models.gaitmaff import WFFM

Bands = Sequence[tuple[int, int]]
_ABSENT = np.empty((0, 0), np.float32)


def use_kernels(model: nn.Module) -> None:
    """Change, in place, how the model's blocks compute.

    The kernels give channels last, on which `view` can fail, so a convolution outside our `Conv` is left to PyTorch.
    """
    for layer in model.modules():  # parents come first, so each check sees its children unchanged
        if supports_norm_act(layer) and layer.norm is not None and layer.norm.num_features % LANES == 0:
            layer.__class__ = _KernelNormAct
        elif supports_wffm(layer):
            layer.__class__ = _KernelWFFM
        elif _is_2d_block(layer):
            layer.__class__ = _BlockOnFrames
        elif isinstance(layer, Conv) and is_exactly(layer, Conv) and supports_convolution(layer.conv):
            layer.conv.__class__ = _KernelConv2d if isinstance(layer.conv, nn.Conv2d) else _KernelConv3d


def _is_2d_block(layer: nn.Module) -> bool:
    return is_exactly(layer, ResidualBlock) and all(
        is_exactly(child, nn.Identity) or (supports_conv_block(child) and child.span == 1) for child in layer.children()
    )


class _Winograd(torch.autograd.Function):
    """Each band of rows convolved with its own weight, plus a shortcut."""

    @staticmethod
    def forward(context: Any, x: Tensor, shortcut: Tensor | None, bands: Bands, *weights: Tensor) -> Tensor:
        clips = as_array(x)
        context.save_for_backward(as_tensor(clips, x.ndim), *weights)
        context.bands = bands
        return as_tensor(
            _convolve_bands(clips, None if shortcut is None else as_array(shortcut), bands, weights), x.ndim
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, *weights), bands, needed = context.saved_tensors, context.bands, context.needs_input_grad
        clips, upstream, span = as_array(x), as_array(gradient), with_span(weights[0]).shape[2]
        flipped_weights = [with_span(weight).flip(2, 3, 4).transpose(0, 1) for weight in weights]
        x_gradient = as_tensor(_convolve_bands(upstream, None, bands, flipped_weights), x.ndim) if needed[0] else None
        weight_gradients = (
            winograd_weight_gradient(clips, upstream, span, band).reshape(weights[0].shape) for band in bands
        )
        return x_gradient, gradient if needed[1] else None, None, *weight_gradients


def _convolve_bands(x: np.ndarray, shortcut: np.ndarray | None, bands: Bands, weights: Sequence[Tensor]) -> np.ndarray:
    out = allocate(*x.shape[:4], len(weights[0]))
    for band, weight in zip(bands, weights, strict=True):
        PackedConv(weight).fill(out, x, shortcut, band)
    return out


class _Direct(torch.autograd.Function):
    """A convolution that Winograd's method does not suit. Torch computes the gradients of odd widths and 3D kernels."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
        clips = as_array(x)
        context.save_for_backward(as_tensor(clips, x.ndim), weight)
        context.stride = stride
        return as_tensor(PackedConv(weight, stride, bias)(clips), x.ndim)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), stride, axes = context.saved_tensors, context.stride, gradient.ndim - 2
        needed = context.needs_input_grad[:3]
        if suits_direct_gradients(weight, needed[0]) and not needed[2]:
            x_gradient, weight_gradient = direct_gradients(as_array(x), as_array(gradient), weight, stride, needed[0])
            return None if x_gradient is None else as_tensor(x_gradient, x.ndim), weight_gradient, None, None
        strides, padding = [1, stride, stride][-axes:], [size // 2 for size in weight.shape[2:]]
        geometry = [len(weight)], strides, padding, [1] * axes, False, [0] * axes, 1
        upstream = as_tensor(as_array(gradient), x.ndim)
        if stride > 1 and weight.shape[-1] == 1:  # with channels last and few of them, oneDNN hangs or miscomputes
            x, upstream = (tensor.clone(memory_format=torch.contiguous_format) for tensor in (x, upstream))
        return *torch.ops.aten.convolution_backward(upstream, x, weight, *geometry, needed), None


def _convolve(layer: Any, input: Tensor) -> Tensor:
    if not supports_input(input, layer.in_channels, layer.weight.ndim):
        return layer._conv_forward(input, layer.weight, layer.bias)
    if layer.bias is None and suits_winograd(layer.weight, layer.stride[-1]):
        return _Winograd.apply(input, None, [(0, input.shape[-2])], layer.weight)
    return _Direct.apply(input, layer.weight, layer.bias, layer.stride[-1])


class _KernelWFFM(WFFM):
    """Equation 6's weights scale the kernels in place of the outputs, and the regions need no slicing or joining."""

    def forward(self, x: Tensor) -> Tensor:
        if not supports_wffm_input(self, x):
            return super().forward(x)
        regions = [region.get_parameter("conv.weight") for region in self.regions]
        if self.concatenate:
            return self.finish(torch.cat([self.whole(x), _Winograd.apply(x, None, self.bands, *regions)], 1))
        global_weight, local_weight = (
            weight.view(-1, 1, 1, 1, 1) for weight in (self.global_weight, self.local_weight)
        )
        whole = _Winograd.apply(x, None, [(0, x.shape[3])], self.whole.conv.weight * global_weight)
        return self.finish(_Winograd.apply(x, whole, self.bands, *(region * local_weight for region in regions)))


class _BlockOnFrames(ResidualBlock):
    """With no reshaping in between, torch adds the two branches' gradients in place, without allocating."""

    def forward(self, x: Tensor) -> Tensor:
        return as_clips(super().forward(as_frames(x)), len(x)) if x.ndim == 5 else super().forward(x)


class _KernelConv2d(nn.Conv2d):
    forward = _convolve


class _KernelConv3d(nn.Conv3d):
    forward = _convolve


def _pixels(x: Tensor) -> np.ndarray:
    return as_array(x).reshape(-1, x.shape[1])


def _sums(x: np.ndarray, centre: np.ndarray, gradient: np.ndarray, y: np.ndarray, slope: float) -> np.ndarray:
    partial_sums = np.empty((workers(), 2, x.shape[1]))
    launch(norm.sums, x, centre.astype(np.float32), gradient, y, slope, partial_sums)
    return partial_sums.sum(0)


class _Normalisation(torch.autograd.Function):
    """Batch normalisation by a given mean and variance, a shortcut and a leaky ReLU."""

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        shortcut: Tensor | None,
        statistics: tuple[np.ndarray, np.ndarray, bool],
        slope: float,
    ) -> Tensor:
        mean, inverse_std, _ = statistics
        scale = weight.detach().numpy() * inverse_std
        affine = np.array([scale, bias.detach().numpy() - mean * scale], np.float32)
        clips = as_array(x)
        out = allocate(*clips.shape)
        added = _ABSENT if shortcut is None else _pixels(shortcut)
        launch(
            norm.forward, clips.reshape(-1, len(scale)), affine, added, slope, out.reshape(-1, len(scale)), workers()
        )
        y = as_tensor(out, x.ndim)
        context.save_for_backward(x, y)
        context.settings = statistics, scale, slope
        return y

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor | None, None, None]:
        (mean, inverse_std, from_batch), scale, slope = context.settings
        x, y = (_pixels(tensor) for tensor in context.saved_tensors)
        clips = as_array(gradient)
        upstream = clips.reshape(x.shape)
        bias_gradient, covariance = _sums(x, mean, upstream, y, slope)
        # A batch's own mean and variance depend on every input, and pass a gradient back to each.
        x_factor = -scale * covariance * inverse_std**2 / len(x) * from_batch
        terms = np.array([scale, x_factor, -scale * bias_gradient / len(x) * from_batch - x_factor * mean], np.float32)
        x_gradient, shortcut_gradient = (
            allocate(*x.shape),
            allocate(*x.shape) if context.needs_input_grad[3] else _ABSENT,
        )
        launch(norm.backward, x, y, upstream, terms, slope, x_gradient, shortcut_gradient, workers())
        return (
            as_tensor(x_gradient.reshape(clips.shape), gradient.ndim),
            torch.from_numpy(covariance * inverse_std).float(),
            torch.from_numpy(bias_gradient).float(),
            as_tensor(shortcut_gradient.reshape(clips.shape), gradient.ndim) if shortcut_gradient.size else None,
            None,
            None,
        )


class _KernelNormAct(NormAct):
    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        layer: Any = self.norm
        same_shortcut = shortcut is None or (shortcut.shape, shortcut.dtype) == (x.shape, x.dtype)
        if not (same_shortcut and supports_input(x, layer.num_features, 4 if type(layer) is nn.BatchNorm2d else 5)):
            return super().forward(x, shortcut)
        mean, variance = layer.running_mean.numpy().copy(), layer.running_var.numpy().copy()
        if layer.training:
            pixels = _pixels(x)
            # Centre on a rough mean first, to limit rounding error in the variance.
            centre = pixels[:: len(pixels) // 61 + 1].mean(0)
            offset, square = _sums(pixels, centre, _ABSENT, _ABSENT, 1.0) / len(pixels)
            mean, variance = centre + offset, np.maximum(square - offset**2, 0)
            unbiased = variance * len(pixels) / max(len(pixels) - 1, 1)
            layer.running_mean.lerp_(torch.from_numpy(mean).float(), layer.momentum)
            layer.running_var.lerp_(torch.from_numpy(unbiased).float(), layer.momentum)
            layer.num_batches_tracked += 1
        statistics = mean, 1 / np.sqrt(variance + layer.eps), layer.training
        slope = 1.0 if self.slope is None else self.slope
        return _Normalisation.apply(x, layer.weight, layer.bias, shortcut, statistics, slope)
