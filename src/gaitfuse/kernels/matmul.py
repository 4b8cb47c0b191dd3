"""Matrix products inside kernels, on blocks small enough to stay in cache, where calling BLAS would not pay.

The right factor and the result are *panels*: contiguous matrices one or two vectors wide.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gaitfuse.jit import jit
from gaitfuse.kernels.vector import (
    LANES,
    VECTOR,
    address,
    emit_load,
    emit_multiply_add,
    emit_prefetch,
    emit_splat,
    emit_store,
)

ROWS = 12 if LANES == 16 else 6  # times two vectors: as many sums as the registers hold
LINE = 16  # floats in a cache line
leaf_jit = jit(_nrt=False)  # for inner functions: no reference counting, which would put atomics in the loop


def _block_product(vectors: int) -> Any:
    """`ROWS` rows of a panel that is `vectors` wide, summed in registers."""

    @intrinsic
    def block(_: Any, left: Any, right: Any, out: Any, layout: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
            left_at, right_at, out_at, row_step, depth_step, depth, add, ahead = cgutils.unpack_tuple(
                builder, values[3]
            )
            number = depth.type
            left_start = address(context, builder, left, values[0], left_at)
            right_start = address(context, builder, right, values[1], right_at)
            out_start = address(context, builder, out, values[2], out_at)
            places = [builder.gep(out_start, [number(cell * LANES)]) for cell in range(ROWS * vectors)]
            sums = [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in places]
            with builder.if_then(cgutils.is_not_null(builder, add)):
                for total, place in zip(sums, places, strict=True):
                    builder.store(emit_load(builder, place), total)
            with cgutils.for_range(builder, depth) as loop:
                column = builder.gep(left_start, [builder.mul(loop.index, depth_step)])
                line = builder.gep(right_start, [builder.mul(loop.index, number(vectors * LANES))])
                factors = [emit_load(builder, builder.gep(line, [number(index * LANES)])) for index in range(vectors)]
                emit_prefetch(builder, builder.gep(line, [ahead]))
                for row in range(ROWS):
                    scalar = emit_splat(
                        builder, builder.load(builder.gep(column, [builder.mul(number(row), row_step)]))
                    )
                    for factor, total in zip(factors, sums[row * vectors :], strict=False):
                        builder.store(emit_multiply_add(builder, scalar, factor, builder.load(total)), total)
            for total, place in zip(sums, places, strict=True):
                emit_store(builder, place, builder.load(total))

        return types.void(left, right, out, types.UniTuple(types.intp, 8)), emit

    return block


_narrow_block, _wide_block = _block_product(1), _block_product(2)


def panel_width(channels: int) -> int:
    return LANES if channels % (2 * LANES) else 2 * LANES


@jit()
def round_up_rows(rows: int) -> int:
    return (rows + ROWS - 1) // ROWS * ROWS


@jit()
def worker_range(total: int, worker: int, workers: int) -> tuple[int, int]:
    """One worker's range of rows. It keeps to the same frames from layer to layer, which are then in its cache."""
    share = round_up_rows((total + workers - 1) // workers)
    return min(worker * share, total), min((worker + 1) * share, total)


@jit()
def scratch(size: int) -> np.ndarray:
    """Zeros that start on a cache line, since a vector that straddles two costs double."""
    space = np.zeros(size + LINE, np.float32)
    return space[(LINE - np.intp(space.ctypes.data) // 4 % LINE) % LINE :]


@leaf_jit
def multiply(
    left: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
    starts: tuple[int, int, int],
    left_steps: tuple[int, int],
    shape: tuple[int, int, int],
    add: bool,
) -> None:
    """out = left · right, or with `add`, out += left · right.

    `starts` are offsets into the three flat arrays, `left_steps` are the left factor's strides by row and by depth,
    and `shape` is (rows, depth, width). Rows are rounded up to whole blocks, which the arrays must have room for.
    """
    (left_at, right_at, out_at), (row_step, depth_step), (rows, depth, width) = starts, left_steps, shape
    for row in range(0, rows, ROWS):
        ahead = depth * width + row // ROWS % 2 * LINE  # the panel that follows, its even and odd lines in turn
        at = (left_at + row * row_step, right_at, out_at + row * width)
        layout = (*at, row_step, depth_step, depth, np.intp(add), ahead)
        if width == LANES:
            _narrow_block(left, right, out, layout)
        else:
            _wide_block(left, right, out, layout)
