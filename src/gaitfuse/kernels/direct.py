"""Convolutions that Winograd's method does not suit (strided, pointwise or narrow), as products of patches in place."""

import numpy as np
from numba import prange

from gaitfuse.jit import jit
from gaitfuse.kernels.bfloat16 import room_to_round, rounded
from gaitfuse.kernels.matmul import ROWS, leaf_jit, multiply_indexed, scratch, worker_range
from gaitfuse.kernels.vector import LANES, load, rectify, store

BLOCK = 96
Geometry = tuple[int, int, int]
"""Span, kernel and stride."""
Epilogue = tuple[np.ndarray, np.ndarray, float]
"""Bias, a flat shortcut, and slope."""


@leaf_jit
def pad_frames(clip: np.ndarray, time_step: int, geometry: Geometry, frames: np.ndarray) -> None:
    """The frames under the kernel at one time step, with a border of zeros, so that patches need no checks."""
    (span, kernel, _), (time, height, width, channels) = geometry, clip.shape
    border, line, flat = kernel // 2, width * channels, clip.reshape(-1)
    for tap in range(span):
        source = time_step + tap - span // 2
        for row in range(height):
            at = ((tap * (height + 2 * border) + row + border) * (width + 2 * border) + border) * channels
            target = frames[at : at + line]
            if 0 <= source < time:
                values = flat[(source * height + row) * line :]
                for index in range(line):
                    target[index] = values[index]
            else:
                for index in range(line):
                    target[index] = 0


@jit()
def padded_frames(x: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Room for `pad_frames`."""
    (span, kernel, _), (_, _, height, width, channels) = geometry, x.shape
    return scratch(span * (height + kernel - 1) * (width + kernel - 1) * channels + LANES)


@jit()
def _patch_offsets(x: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """In the padded frames: where each output pixel's patch starts, and where a patch's values lie from its start."""
    (span, kernel, stride), (_, _, height, width, channels) = geometry, x.shape
    down, across, run = (height + stride - 1) // stride, (width + stride - 1) // stride, kernel * channels
    line = (width + kernel - 1) * channels
    corners, taps = np.zeros(down * across + ROWS, np.intp), np.empty(span * kernel * run, np.intp)
    for row in range(down):
        for column in range(across):
            corners[row * across + column] = stride * (row * line + column * channels)
    for row in range(span * kernel):
        for index in range(run):
            taps[row * run + index] = (row // kernel * (height + kernel - 1) + row % kernel) * line + index
    return corners, taps


@leaf_jit
def _write_outputs(
    products: np.ndarray, pixels: tuple[int, int], channels: tuple[int, int], epilogue: Epilogue, out: np.ndarray
) -> None:
    """From one panel of `products` to (pixel, channel)."""
    (bias, shortcut, slope), depth, width = epilogue, out.shape[1], channels[1] - channels[0]
    for channel in range(channels[0], min(channels[1], depth), LANES):
        at = channel - channels[0] - pixels[0] * width
        if channel + LANES <= depth:
            offset = load(bias, channel)
            for pixel in range(*pixels):
                value = load(products, at + pixel * width) + offset
                if len(shortcut):
                    value = value + load(shortcut, pixel * depth + channel)
                store(out, pixel * depth + channel, rectify(value, slope))
            continue
        for lane in range(depth - channel):
            for pixel in range(*pixels):
                one = products[at + pixel * width + lane] + bias[channel + lane]
                if len(shortcut):
                    one += shortcut[pixel * depth + channel + lane]
                out[pixel, channel + lane] = max(one, np.float32(slope) * one)


@leaf_jit
def _convolve_frame(
    frames: np.ndarray,
    offsets: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    products: np.ndarray,
    pixels: tuple[int, int],
    epilogue: Epilogue,
    out: np.ndarray,
) -> None:
    """The `offsets` are from the first of the `pixels` on."""
    (corners, taps), (panels, _, width) = offsets, weights.shape
    for first in range(pixels[0], pixels[1], BLOCK):
        last = min(first + BLOCK, pixels[1])
        for panel in range(panels):
            multiply_indexed(frames, corners[first - pixels[0] :], taps, last - first, weights[panel], products)
            _write_outputs(products, (first, last), (panel * width, (panel + 1) * width), epilogue, out)


@jit()
def _convolve_range(
    x: np.ndarray, weights: np.ndarray, geometry: Geometry, epilogue: Epilogue, out: np.ndarray, pixels: tuple[int, int]
) -> None:
    time, area, by_pixel = x.shape[1], out.shape[2] * out.shape[3], out.reshape(-1, out.shape[4])
    frames, products = padded_frames(x, geometry), scratch(BLOCK * weights.shape[2])
    (corners, taps), room = _patch_offsets(x, geometry), room_to_round(len(frames), weights)
    for frame in range(pixels[0] // area, (pixels[1] + area - 1) // area):
        if geometry[0] == geometry[1] == 1:  # no border
            frames = x[frame // time, frame % time].reshape(-1)
        else:
            pad_frames(x[frame // time], frame % time, geometry, frames)
        own = max(frame * area, pixels[0]), min((frame + 1) * area, pixels[1])
        offsets = corners[own[0] - frame * area :], taps
        _convolve_frame(rounded(frames, room), offsets, weights, products, own, epilogue, by_pixel)


@jit(parallel=True)
def convolve(
    x: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    shortcut: np.ndarray,
    slope: float,
    out: np.ndarray,
    span: int,
    kernel: int,
    stride: int,
    workers: int,
) -> None:
    """As `winograd.convolve`, with weights of (panel, span · kernel · kernel · input, panel width)."""
    for worker in prange(workers):
        pixels = worker_range(out.size // out.shape[4], np.intp(worker), workers)
        _convolve_range(x, weights, (span, kernel, stride), (bias, shortcut.reshape(-1), slope), out, pixels)
