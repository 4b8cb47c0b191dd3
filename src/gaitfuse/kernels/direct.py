"""Convolutions that Winograd's method does not suit (strided, pointwise or narrow), as products of patches."""

import numpy as np
from numba import prange

from gaitfuse.jit import jit
from gaitfuse.kernels.matmul import ROWS, leaf_jit, multiply, scratch, worker_range
from gaitfuse.kernels.vector import LANES, load, maximum, splat, store

BLOCK = 96
Geometry = tuple[int, int, int]
"""Span, kernel and stride."""


@jit()
def pad_frames(clip: np.ndarray, time_step: int, geometry: Geometry, frames: np.ndarray) -> None:
    """The frames under the kernel at one time_step, with a border of zeros, so that patches need no checks."""
    (span, kernel, _), (time, height, width, channels) = geometry, clip.shape
    border, line = kernel // 2, width * channels
    for tap in range(span):
        source = time_step + tap - span // 2
        for row in range(height):
            at = ((tap * (height + 2 * border) + row + border) * (width + 2 * border) + border) * channels
            target = frames[at : at + line]
            if 0 <= source < time:
                values = clip[source, row].reshape(-1)
                for index in range(line):
                    target[index] = values[index]
            else:
                target[:] = 0


@leaf_jit
def gather_patches(
    frames: np.ndarray, shape: tuple[int, ...], geometry: Geometry, pixels: tuple[int, int], patches: np.ndarray
) -> None:
    """(pixel, span · kernel · kernel · channel). Copies go by whole vectors; the next one overwrites the excess."""
    (span, kernel, stride), (_, _, height, width, channels) = geometry, shape
    across, run = (width + stride - 1) // stride, kernel * channels
    line = (width + kernel - 1) * channels
    (row, column), at = divmod(pixels[0], across), 0
    for _ in range(pixels[1] - pixels[0]):
        for tap in range(span):
            corner = (tap * (height + kernel - 1) + row * stride) * line + column * stride * channels
            for offset in range(kernel):
                for index in range(0, run, LANES):
                    store(patches, at + index, load(frames, corner + offset * line + index))
                at += run
        row, column = (row, column + 1) if column + 1 < across else (row + 1, 0)


@leaf_jit
def _write_outputs(
    products: np.ndarray,
    pixels: tuple[int, int],
    first_channel: int,
    width: int,
    epilogue: tuple[np.ndarray, np.ndarray, float],
    out: np.ndarray,
) -> None:
    (bias, shortcut, slope), depth = epilogue, out.shape[4]
    flat, added, negative_slope = out.reshape(-1), shortcut.reshape(-1), splat(slope)
    for channel in range(first_channel, min(first_channel + width, depth), LANES):
        for pixel in range(*pixels):
            at, place = (pixel - pixels[0]) * width + channel - first_channel, pixel * depth + channel
            if channel + LANES <= depth:
                value = load(products, at) + load(bias, channel)
                if len(added):
                    value = value + load(added, place)
                store(flat, place, maximum(value, negative_slope * value))
            else:
                for lane in range(depth - channel):
                    one = products[at + lane] + bias[channel + lane] + (added[place + lane] if len(added) else 0)
                    flat[place + lane] = one if one > 0 else one * slope


@jit()
def workspace(x: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    (span, kernel, _), (_, _, height, width, channels) = geometry, x.shape
    frames = scratch(span * (height + kernel - 1) * (width + kernel - 1) * channels + LANES)
    return frames, scratch(BLOCK * span * kernel * kernel * channels + LANES + ROWS)


@jit()
def _convolve_range(
    x: np.ndarray,
    weights: np.ndarray,
    geometry: Geometry,
    epilogue: tuple[np.ndarray, np.ndarray, float],
    out: np.ndarray,
    pixels: tuple[int, int],
) -> None:
    (panels, depth, width), time, area = weights.shape, x.shape[1], out.shape[2] * out.shape[3]
    (frames, patches), products = workspace(x, geometry), scratch(BLOCK * width)
    for frame in range(pixels[0] // area, (pixels[1] + area - 1) // area):
        if geometry[0] == geometry[1] == 1 and x.shape[4] % LANES == 0:  # no border, and no overshoot
            frames = x[frame // time, frame % time].reshape(-1)
        else:
            pad_frames(x[frame // time], frame % time, geometry, frames)
        start, end = frame * area, min((frame + 1) * area, pixels[1])
        for first in range(max(start, pixels[0]), end, BLOCK):
            last = min(first + BLOCK, end)
            gather_patches(frames, x.shape, geometry, (first - start, last - start), patches)
            for panel in range(panels):
                starts = (0, panel * depth * width, 0)
                multiply(patches, weights, products, starts, (depth, 1), (last - first, depth, width), False)
                _write_outputs(products, (first, last), panel * width, width, epilogue, out)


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
        _convolve_range(x, weights, (span, kernel, stride), (bias, shortcut, slope), out, pixels)
