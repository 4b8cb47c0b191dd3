"""Winograd's F(4×4, 3×3): 36 products for each tile of 4 × 4 outputs, where direct convolution needs 144.

Tiles are numbered with time running fastest and one blank between clips. The transforms of three successive frames
then lie side by side, so a 3 × 3 × 3 kernel is the same matrix product, three times as deep.

A band of rows may be cut into strips that do not see one another. Strips of two rows would waste half of each tile,
so a tile takes a pair of them, and Karatsuba's three products for each replace the six down the tile.
"""

from typing import Any

import numpy as np
from numba import njit, prange

from gaitfuse.jit import jit
from gaitfuse.kernels.matmul import LINE, ROWS, leaf_jit, multiply, scratch, worker_range
from gaitfuse.kernels.vector import LANES, load, prefetch, rectify, splat, store

POINTS = 36
# Interpolating at 0, ±A, ±B and infinity. These round far less than the textbook's 1 and 2, and are exact in binary.
_A, _B = 0.625, 1.5
_AA, _BB = _A * _A, _B * _B
_NODES = (0, _A, -_A, _B, -_B)
_G = [np.array([1, node, node**2]) / np.prod([node - other for other in _NODES if other != node]) for node in _NODES]
KERNEL_TRANSFORM = np.kron([*_G, (0, 0, 1)], [*_G, (0, 0, 1)]).astype(np.float32)  # (36 points, 9 taps)
PAIRED_KERNEL_TRANSFORM = np.kron([(0, 1, 0), (0, -1, 1), (1, -1, 0)] * 2, [*_G, (0, 0, 1)]).astype(np.float32)
PAIRED = 2  # rows in a strip
_BLOCK, _GRADIENT_BLOCK = 48, 96  # tiles at a time: enough to pay for reading the weights, few enough for the cache

Band = tuple[int, int, int]
"""The first row, the end, and the rows in each strip: `PAIRED`, a multiple of four, or 0 for no strips."""
Epilogue = tuple[np.ndarray, np.ndarray, float, int]
"""Bias, shortcut, slope, and the output's channel at which the result starts."""


@leaf_jit
def _tile_count(shape: tuple[int, ...], band: Band, span: int) -> int:
    return shape[0] * (shape[1] + span // 2) * ((band[1] - band[0] + 3) // 4) * ((shape[3] + 3) // 4)


@leaf_jit
def _tile_origin(tile: int, shape: tuple[int, ...], band: Band, span: int) -> tuple[int, int, int]:
    """A tile's frame, counted through the batch, and its first row and column. A blank's frame is −1."""
    time, across = shape[1], (shape[3] + 3) // 4
    per_frame = across * ((band[1] - band[0] + 3) // 4)
    if span == 1:
        frame, place = divmod(tile, per_frame)
    else:
        sequence, time_step = divmod(tile, time + 1)
        clip, place = divmod(sequence, per_frame)
        frame = clip * time + time_step if time_step < time and clip < shape[0] else -1
    return frame, band[0] + 4 * (place // across), 4 * (place % across)


@njit(inline="always")
def _input_transform(d0: Any, d1: Any, d2: Any, d3: Any, d4: Any, d5: Any, out: np.ndarray, at: int, step: int) -> None:
    """Six inputs to six points: Bᵀ."""
    even_one, odd_one, even_two, odd_two = d4 - _BB * d2, _A * (d3 - _BB * d1), d4 - _AA * d2, _B * (d3 - _AA * d1)
    store(out, at, _AA * _BB * d0 + (d4 - (_AA + _BB) * d2))
    store(out, at + step, even_one + odd_one)
    store(out, at + 2 * step, even_one - odd_one)
    store(out, at + 3 * step, even_two + odd_two)
    store(out, at + 4 * step, even_two - odd_two)
    store(out, at + 5 * step, _AA * _BB * d1 + (d5 - (_AA + _BB) * d3))


@njit(inline="always")
def _paired_input_transform(upper: Any, lower: Any, out: np.ndarray, at: int, step: int) -> None:
    """A strip's two rows to three points."""
    store(out, at, upper + lower)
    store(out, at + step, lower)
    store(out, at + 2 * step, upper)


@njit(inline="always")
def _load_six(array: np.ndarray, at: int, step: int) -> tuple[Any, ...]:
    return (
        load(array, at),
        load(array, at + step),
        load(array, at + 2 * step),
        load(array, at + 3 * step),
        load(array, at + 4 * step),
        load(array, at + 5 * step),
    )


@njit(inline="always")
def _output_transform(array: np.ndarray, at: int, step: int, out: np.ndarray, out_at: int, out_step: int) -> None:
    """Six points to four outputs: Aᵀ."""
    m0, m1, m2, m3, m4, m5 = _load_six(array, at, step)
    even_one, odd_one, even_two, odd_two = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    store(out, out_at, m0 + even_one + even_two)
    store(out, out_at + out_step, _A * odd_one + _B * odd_two)
    store(out, out_at + 2 * out_step, _AA * even_one + _BB * even_two)
    store(out, out_at + 3 * out_step, _A * _AA * odd_one + (_B * _BB * odd_two + m5))


@njit(inline="always")
def _paired_output_transform(
    array: np.ndarray, at: int, step: int, out: np.ndarray, out_at: int, out_step: int
) -> None:
    """Six points to the four rows of two strips."""
    m0, m1, m2, m3, m4, m5 = _load_six(array, at, step)
    store(out, out_at, m0 + m1)
    store(out, out_at + out_step, m0 + m2)
    store(out, out_at + 2 * out_step, m3 + m4)
    store(out, out_at + 3 * out_step, m3 + m5)


@njit(inline="always")
def _output_transform_backward(
    array: np.ndarray, at: int, step: int, out: np.ndarray, out_at: int, out_step: int
) -> None:
    """The gradients of four outputs to those of six points: A."""
    g0, g1, g2, g3 = load(array, at), load(array, at + step), load(array, at + 2 * step), load(array, at + 3 * step)
    even_one, odd_one, even_two, odd_two = g0 + _AA * g2, _A * (g1 + _AA * g3), g0 + _BB * g2, _B * (g1 + _BB * g3)
    store(out, out_at, g0)
    store(out, out_at + out_step, even_one + odd_one)
    store(out, out_at + 2 * out_step, even_one - odd_one)
    store(out, out_at + 3 * out_step, even_two + odd_two)
    store(out, out_at + 4 * out_step, even_two - odd_two)
    store(out, out_at + 5 * out_step, g3)


@leaf_jit
def _gather(
    x: np.ndarray, corner: tuple[int, int, int], size: int, channel: int, band: tuple[int, int], patch: np.ndarray
) -> None:
    """One vector of each pixel of a square, with zeros outside the band and for a blank."""
    (frame, top, left), (_, _, height, width, channels) = corner, x.shape
    for row in range(top, top + size):
        inside = frame >= 0 and band[0] <= row < band[1]
        for column in range(left, left + size):
            at = ((frame * height + row) * width + column) * channels + channel
            value = load(x, at) if inside and 0 <= column < width else splat(0.0)
            store(patch, ((row - top) * size + column - left) * LANES, value)


@leaf_jit
def _transform_inputs(
    x: np.ndarray, band: Band, span: int, tiles: tuple[int, int], points: np.ndarray, patch: np.ndarray
) -> None:
    """Fill `points`, (36, tile · channel), for a range of tiles and the neighbours in time that they need."""
    (_, _, height, width, channels), plane = x.shape, points.shape[1]
    first, second_half, flat = tiles[0] - span // 2, POINTS * LANES, x.reshape(-1)
    for tile in range(first, tiles[1] + span // 2):
        frame, row, column = _tile_origin(tile, x.shape, band, span) if tile >= 0 else (-1, 0, 0)
        rows = band[:2]
        if band[2] > PAIRED:
            top = row - (row - band[0]) % band[2]
            rows = top, top + band[2]
        inside = frame >= 0 and rows[0] < row and row + 5 <= rows[1] and column > 0 and column + 5 <= width
        corner = ((frame * height + row - 1) * width + column - 1) * channels
        for channel in range(0, channels, LANES):
            if span > 1:  # the next tile is a frame away, which the processor does not foresee
                for pixel in range(POINTS):
                    prefetch(x, corner + ((height + pixel // 6) * width + pixel % 6) * channels + channel)
            if inside:
                source, at, across, down = flat, corner + channel, channels, width * channels
            else:
                _gather(x, (frame, row - 1, column - 1), 6, channel, rows, patch)
                source, at, across, down = patch, 0, LANES, 6 * LANES
            for index in range(6):
                d0, d1, d2, d3, d4, d5 = _load_six(source, at + index * down, across)
                _input_transform(d0, d1, d2, d3, d4, d5, patch, second_half + index * 6 * LANES, LANES)
            for index in range(6):
                d0, d1, d2, d3, d4, d5 = _load_six(patch, second_half + index * LANES, 6 * LANES)
                target = index * plane + (tile - first) * channels + channel
                if band[2] == PAIRED:
                    _paired_input_transform(d1, d2, points, target, 6 * plane)
                    _paired_input_transform(d3, d4, points, target + 18 * plane, 6 * plane)
                else:
                    _input_transform(d0, d1, d2, d3, d4, d5, points, target, 6 * plane)


@leaf_jit
def _write_outputs(
    products: np.ndarray,
    tiles: tuple[int, int],
    span: int,
    band: Band,
    channels: tuple[int, int],
    epilogue: Epilogue,
    out: np.ndarray,
    patch: np.ndarray,
) -> None:
    """Turn `products`, (36, tile · panel), into the output's range of `channels`."""
    (bias, shortcut, slope, first_channel), (_, _, height, width, depth), plane = epilogue, out.shape, products.shape[1]
    second_half, has_shortcut = POINTS * LANES, shortcut.size > 0
    for tile in range(*tiles):
        frame, top, left = _tile_origin(tile, out.shape, band, span)
        if frame < 0:
            continue
        for channel in range(channels[0], channels[1], LANES):
            at = (tile - tiles[0]) * (channels[1] - channels[0]) + channel - channels[0]
            for index in range(6):
                source, target = at + index * plane, second_half + index * LANES
                if band[2] == PAIRED:
                    _paired_output_transform(products, source, 6 * plane, patch, target, 6 * LANES)
                else:
                    _output_transform(products, source, 6 * plane, patch, target, 6 * LANES)
            offset = load(bias, channel - first_channel)
            for row in range(min(4, band[1] - top)):
                _output_transform(patch, second_half + row * 6 * LANES, LANES, patch, 0, LANES)
                for column in range(min(4, width - left)):
                    place = ((frame * height + top + row) * width + left + column) * depth + channel
                    value = load(patch, column * LANES) + offset
                    if has_shortcut:
                        value = value + load(shortcut, place)
                    store(out, place, rectify(value, slope))


@leaf_jit
def _prefetch_tiles(array: np.ndarray, tile: float, progress: tuple[float, float], block: int, total: int) -> None:
    """While the processor multiplies, have memory bring one slice of the block of tiles that starts at `tile`."""
    start = (tile + progress[0] * block) / total * array.size
    for at in range(int(start), int(start + progress[1] * block / total * array.size), LINE):
        prefetch(array, at)


@jit()
def _allocate_points(size: int) -> np.ndarray:
    """(36, size or a little more). Rows an odd number of cache lines apart do not evict one another."""
    size = ((size + LINE - 1) // LINE | 1) * LINE
    return scratch(POINTS * size)[: POINTS * size].reshape(POINTS, size)


@jit()
def _convolve_range(
    x: np.ndarray,
    weights: np.ndarray,
    epilogue: Epilogue,
    out: np.ndarray,
    band: Band,
    tiles: tuple[int, int],
) -> None:
    panels, _, depth, width = weights.shape
    channels = x.shape[4]
    span, block = depth // channels, _BLOCK
    total = _tile_count(x.shape, band, span)
    points, products, patch = (
        _allocate_points((block + 2) * channels).view(weights.dtype),
        _allocate_points(block * width),
        scratch(2 * POINTS * LANES),
    )
    for first in range(tiles[0], tiles[1], block):
        last = min(first + block, tiles[1])
        _transform_inputs(x, band, span, (first, last), points, patch)
        for panel in range(panels):
            for point in range(POINTS):
                starts = (point * points.shape[1], (panel * POINTS + point) * depth * width, point * products.shape[1])
                multiply(points, weights, products, starts, (channels, 1), (last - first, depth, width), False)
                if span == 1:
                    progress = (panel * POINTS + point) / (panels * POINTS), 1 / (panels * POINTS)
                    _prefetch_tiles(x, first + 1.25 * block, progress, block, total)
                    _prefetch_tiles(out, first + 0.5 * block, progress, block, total)
                    _prefetch_tiles(epilogue[1], first + 0.5 * block, progress, block, total)
            channel = epilogue[3] + panel * width
            _write_outputs(products, (first, last), span, band, (channel, channel + width), epilogue, out, patch)


@jit(parallel=True)
def convolve(
    x: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    shortcut: np.ndarray,
    slope: float,
    out: np.ndarray,
    top: int,
    bottom: int,
    strip: int,
    first_channel: int,
    workers: int,
) -> None:
    """out = rectify(x ∗ weights + bias + shortcut), over the rows from `top` to `bottom` as if there were no others.

    `weights` are (panel, 36, span · input, panel width) and fill the output from `first_channel`.
    `shortcut` is shaped as the output or empty, and a `slope` of 1 leaves values unchanged. `strip` is as in `Band`.
    """
    total = _tile_count(x.shape, (top, bottom, strip), weights.shape[2] // x.shape[4])
    for worker in prange(workers):
        tiles = worker_range(total, np.intp(worker), workers)
        _convolve_range(x, weights, (bias, shortcut, slope, first_channel), out, (top, bottom, strip), tiles)


@jit()
def _weight_gradient_range(
    x: np.ndarray, gradient: np.ndarray, band: Band, span: int, tiles: tuple[int, int], out: np.ndarray
) -> None:
    panels, _, depth, width = out.shape
    channels, second_half, block = x.shape[4], POINTS * LANES, _GRADIENT_BLOCK
    points, gradient_points, patch = (
        _allocate_points((block + 2) * channels + ROWS),
        _allocate_points(block * width),
        scratch(2 * POINTS * LANES),
    )
    plane, total = gradient_points.shape[1], _tile_count(x.shape, band, span)
    for first in range(tiles[0], tiles[1], block):
        last = min(first + block, tiles[1])
        _transform_inputs(x, band, span, (first, last), points, patch)
        for panel in range(panels):
            for tile in range(first, last):
                corner = _tile_origin(tile, x.shape, band, span)
                for lane in range(0, width, LANES):
                    _gather(gradient, corner, 4, panel * width + lane, band[:2], patch)
                    for index in range(4):
                        _output_transform_backward(
                            patch, index * 4 * LANES, LANES, patch, second_half + index * 6 * LANES, LANES
                        )
                    for index in range(6):
                        at = index * plane + (tile - first) * width + lane
                        _output_transform_backward(
                            patch, second_half + index * LANES, 6 * LANES, gradient_points, at, 6 * plane
                        )
            for point in range(POINTS):
                starts = (point * points.shape[1], point * plane, (panel * POINTS + point) * depth * width)
                multiply(
                    points, gradient_points, out, starts, (1, channels), (span * channels, last - first, width), True
                )
                if span == 1:
                    progress = (panel * POINTS + point) / (panels * POINTS), 1 / (panels * POINTS)
                    _prefetch_tiles(x, first + 1.1 * block, progress, block, total)
                    _prefetch_tiles(gradient, first + 1.0 * block, progress, block, total)


@jit(parallel=True)
def weight_gradient(x: np.ndarray, gradient: np.ndarray, top: int, bottom: int, span: int, out: np.ndarray) -> None:
    """Add each worker's share of the gradient of `convolve`'s weights to `out[worker]`, whose depth is whole blocks."""
    total, workers = _tile_count(x.shape, (top, bottom, np.intp(0)), span), len(out)
    for worker in prange(workers):
        tiles = worker_range(total, np.intp(worker), workers)
        _weight_gradient_range(x, gradient, (top, bottom, np.intp(0)), span, tiles, out[worker])
