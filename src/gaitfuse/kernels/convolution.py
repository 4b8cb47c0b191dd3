"""A convolution's weights, packed for whichever kernel suits them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gaitfuse.kernels import direct, winograd
from gaitfuse.kernels.direct_gradients import gradients
from gaitfuse.kernels.matmul import panel_width, round_up_rows
from gaitfuse.kernels.memory import allocate
from gaitfuse.kernels.tensors import aligned, launch, workers
from gaitfuse.kernels.vector import LANES

_TRANSFORM = torch.from_numpy(winograd.KERNEL_TRANSFORM)
_PAIRED_TRANSFORM = torch.from_numpy(winograd.PAIRED_KERNEL_TRANSFORM)
_EMPTY = np.empty((0,) * 5, np.float32)


def with_span(weight: Tensor) -> Tensor:
    """(output, input, span, kernel, kernel), from a 2D or 3D layer's weight."""
    return weight if weight.ndim == 5 else weight.unsqueeze(2)


def suits_winograd(weight: Tensor, stride: int) -> bool:
    outputs, inputs = weight.shape[:2]
    return stride == 1 and weight.shape[-1] == 3 and inputs % LANES == 0 and outputs % LANES == 0


def suits_strips(rows: int) -> bool:
    return rows == winograd.PAIRED or rows % 4 == 0


def _as_bfloat16(panels: np.ndarray) -> np.ndarray:
    interleaved = torch.from_numpy(panels).bfloat16().unflatten(-2, (-1, 2)).mT.flatten()
    return aligned(interleaved.view(torch.float32)).view(np.uint16).reshape(panels.shape)


class PackedConv:
    """rectify(x ∗ weight + bias + shortcut) on clips with channels last. A `slope` of None does not rectify.

    With Winograd's method, each `strip` of that many rows can be convolved alone. With `half`, the factors are
    rounded to bfloat16, which the CPU must have.
    """

    def __init__(
        self,
        weight: Tensor,
        stride: int = 1,
        bias: Tensor | None = None,
        slope: float | None = None,
        few_pixels: bool = False,
        strip: int = 0,
        half: bool = False,
    ) -> None:
        weight = with_span(weight.detach())
        self.outputs, inputs, self.span, self.kernel, _ = weight.shape
        self.stride, self.strip, self.slope = stride, strip, 1.0 if slope is None else float(slope)
        self.bias = np.zeros(self.outputs, np.float32) if bias is None else aligned(bias)
        # Its weights are four times as large, and reading them costs more than it saves on one small image.
        self.by_winograd = suits_winograd(weight, stride) and not few_pixels
        width = panel_width(self.outputs)
        taps = functional.pad(weight.permute(2, 3, 4, 1, 0), (0, -self.outputs % width))
        if self.by_winograd:
            by_tap = taps.reshape(self.span, 9, inputs, -1, width).permute(3, 1, 0, 2, 4)
            transform = _PAIRED_TRANSFORM if strip == winograd.PAIRED else _TRANSFORM
            self.weights = aligned(transform @ by_tap.flatten(2)).reshape(
                -1, winograd.POINTS, self.span * inputs, width
            )
        else:
            self.weights = aligned(taps.flatten(0, 3).unflatten(1, (-1, width)).transpose(0, 1))
        if half and inputs % LANES == 0:
            self.weights = _as_bfloat16(self.weights)

    def __call__(self, x: np.ndarray, shortcut: np.ndarray | None = None) -> np.ndarray:
        batch, time, height, width, _ = x.shape
        out = allocate(batch, time, -(-height // self.stride), -(-width // self.stride), self.outputs)
        if self.by_winograd:
            self.fill(out, x, shortcut, (0, height))
        else:
            geometry = self.span, self.kernel, self.stride
            launch(direct.convolve, x, self.weights, *self._epilogue(shortcut), out, *geometry, workers())
        return out

    def fill(
        self, out: np.ndarray, x: np.ndarray, shortcut: np.ndarray | None, rows: tuple[int, int], channel: int = 0
    ) -> None:
        """Convolve a band of rows by Winograd's method into `out`, from `channel` on."""
        launch(
            winograd.convolve, x, self.weights, *self._epilogue(shortcut), out, *rows, self.strip, channel, workers()
        )

    def _epilogue(self, shortcut: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, float]:
        return self.bias, _EMPTY if shortcut is None else shortcut, self.slope


def winograd_weight_gradient(x: np.ndarray, gradient: np.ndarray, span: int, rows: tuple[int, int]) -> Tensor:
    """(output, input, span, 3, 3), from a band of rows."""
    inputs, outputs = x.shape[4], gradient.shape[4]
    width = panel_width(outputs)
    partial_sums = allocate(workers(), outputs // width, winograd.POINTS, round_up_rows(span * inputs), width)
    torch.from_numpy(partial_sums).zero_()
    launch(winograd.weight_gradient, x, gradient, *rows, span, partial_sums)
    taps = (
        (_TRANSFORM.T @ torch.from_numpy(partial_sums).flatten(3))
        .sum(0)
        .unflatten(2, (-1, width))[:, :, : span * inputs]
    )
    return taps.reshape(-1, 3, 3, span, inputs, width).permute(0, 5, 4, 3, 1, 2).flatten(0, 1)


def suits_direct_gradients(weight: Tensor, to_x: bool) -> bool:
    outputs, inputs = weight.shape[:2]
    return weight.ndim == 4 and outputs % LANES == 0 and (inputs % LANES == 0 or not to_x)


def direct_gradients(
    x: np.ndarray, gradient: np.ndarray, weight: Tensor, stride: int, to_x: bool
) -> tuple[np.ndarray | None, Tensor]:
    """To images `x`, if wanted, and to a 2D layer's weight."""
    outputs, inputs, kernel, _ = weight.shape
    width, depth = panel_width(outputs), kernel * kernel * inputs
    taps = weight.permute(0, 2, 3, 1).flatten(1)
    transposed = aligned(taps.unflatten(1, (-1, panel_width(inputs) if to_x else 1)).transpose(0, 1))
    back = allocate(*x.shape) if to_x else _EMPTY
    partial_sums = allocate(workers(), outputs // width, round_up_rows(depth), width)
    launch(gradients, x, gradient, transposed, kernel, stride, back, partial_sums)
    to_taps = torch.from_numpy(partial_sums).sum(0)[:, :depth].mT.reshape(outputs, kernel, kernel, inputs)
    return back if to_x else None, to_taps.permute(0, 3, 1, 2)
