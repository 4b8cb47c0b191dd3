"""Matrix products inside kernels, on blocks small enough to stay in cache, where calling BLAS would not pay.

The right factor and the result are *panels*: contiguous matrices one or two vectors wide. In a panel of bfloat16,
each two rows are interleaved.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gaitfuse.jit import jit
from gaitfuse.kernels.bfloat16 import emit_paired_multiply_add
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


def _finish_first(builder: Any, total: Any) -> None:
    """With AVX-512's twelve rows, LLVM would load every row's value first, and run out of registers for the sums."""
    if LANES == 16:
        builder.asm(ir.FunctionType(ir.VoidType(), [VECTOR]), "", "v,~{memory}", [total], side_effect=True)


def _opaque(builder: Any, value: Any) -> Any:
    """LLVM would find each row's address from the last one's, in a chain that is slower than the products."""
    return builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], side_effect=False)


def _emit_block(
    builder: Any, vectors: int, left_column: Callable[[Any], list[Any]], panels: Sequence[Any], loop: Sequence[Any]
) -> None:
    """`ROWS` rows of a panel that is `vectors` wide, summed in registers.

    `left_column` gives the addresses of the left factor's values at a depth. `panels` are the addresses of the right
    factor and the result, and `loop` is the depth, whether to add to the result, and how far ahead to prefetch.
    """
    (right, out), (depth, add, ahead) = panels, loop
    number, is_paired = depth.type, right.type.pointee != VECTOR.element
    at_once, multiply_add = (2, emit_paired_multiply_add) if is_paired else (1, emit_multiply_add)
    places = [builder.gep(out, [number(cell * LANES)]) for cell in range(ROWS * vectors)]
    sums = [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in places]
    with builder.if_then(cgutils.is_not_null(builder, add)):
        for total, place in zip(sums, places, strict=True):
            builder.store(emit_load(builder, place), total)
    with cgutils.for_range(builder, builder.sdiv(depth, number(at_once))) as step:
        reached = builder.mul(step.index, number(at_once))
        line = builder.gep(right, [builder.mul(reached, number(vectors * LANES))])
        factors = [emit_load(builder, builder.gep(line, [number(each * at_once * LANES)])) for each in range(vectors)]
        emit_prefetch(builder, builder.gep(line, [ahead]))
        for row, value in enumerate(left_column(reached)):
            scalar = emit_splat(builder, builder.load(builder.bitcast(value, VECTOR.element.as_pointer())))
            for factor, total in zip(factors, sums[row * vectors :], strict=False):
                builder.store(multiply_add(builder, scalar, factor, builder.load(total)), total)
                _finish_first(builder, builder.load(total))
    for total, place in zip(sums, places, strict=True):
        emit_store(builder, place, builder.load(total))


def _strided_block(vectors: int) -> Any:
    @intrinsic
    def block(_: Any, left: Any, right: Any, out: Any, layout: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
            *starts, row_step, depth_step, depth, add, ahead = cgutils.unpack_tuple(builder, values[3])
            first, *panels = map(partial(address, context, builder), (left, right, out), values, starts)
            offsets = [_opaque(builder, builder.mul(depth.type(row), row_step)) for row in range(ROWS // 2 + 1)]
            halves = first, _opaque(builder, builder.gep(first, [offsets.pop()]))

            def left_column(index: Any) -> list[Any]:
                columns = [_opaque(builder, builder.gep(half, [builder.mul(index, depth_step)])) for half in halves]
                return [builder.gep(column, [offset]) for column in columns for offset in offsets]

            _emit_block(builder, vectors, left_column, panels, (depth, add, ahead))

        return types.void(left, right, out, types.UniTuple(types.intp, 8)), emit

    return block


def _indexed_block(vectors: int) -> Any:
    @intrinsic
    def block(_: Any, left: Any, rows: Any, columns: Any, right: Any, out: Any, layout: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
            first_row, out_at, depth, ahead = cgutils.unpack_tuple(builder, values[5])
            at, number = partial(address, context, builder), depth.type
            offsets = (builder.load(at(rows, values[1], builder.add(first_row, number(row)))) for row in range(ROWS))
            starts = [at(left, values[0], offset) for offset in offsets]

            def left_column(index: Any) -> list[Any]:
                offset = builder.load(at(columns, values[2], index))
                return [builder.gep(start, [offset]) for start in starts]

            panels = at(right, values[3], number(0)), at(out, values[4], out_at)
            _emit_block(builder, vectors, left_column, panels, (depth, number(0), ahead))

        return types.void(left, rows, columns, right, out, types.UniTuple(types.intp, 4)), emit

    return block


_narrow_block, _wide_block = _strided_block(1), _strided_block(2)
_narrow_indexed_block, _wide_indexed_block = _indexed_block(1), _indexed_block(2)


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
def _next_panel(right: np.ndarray, row: int, depth: int, width: int) -> int:
    """How far ahead to prefetch: the panel that follows, its even and odd lines in turn."""
    return depth * width + row // ROWS % 2 * LINE * 4 // right.itemsize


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
        at = (left_at + row * row_step, right_at, out_at + row * width)
        layout = (*at, row_step, depth_step, depth, np.intp(add), _next_panel(right, row, depth, width))
        if width == LANES:
            _narrow_block(left, right, out, layout)
        else:
            _wide_block(left, right, out, layout)


@leaf_jit
def multiply_indexed(
    left: np.ndarray, rows: np.ndarray, columns: np.ndarray, count: int, right: np.ndarray, out: np.ndarray
) -> None:
    """As `multiply`, for `count` rows of a left factor whose value at (i, j) is `left[rows[i] + columns[j]]`."""
    depth, width = right.shape
    for row in range(0, count, ROWS):
        layout = row, row * width, depth, _next_panel(right, row, depth, width)
        if width == LANES:
            _narrow_indexed_block(left, rows, columns, right, out, layout)
        else:
            _wide_indexed_block(left, rows, columns, right, out, layout)
