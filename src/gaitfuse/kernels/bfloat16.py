"""Products of factors that are rounded to bfloat16, which some CPUs multiply twice as fast. Sums stay in float32.

NumPy has no such type, so arrays of uint16 stand for it. A kernel follows the type of its weights.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import overload

from gaitfuse.jit import jit
from gaitfuse.kernels.vector import LANES, VECTOR, cpu_has, load, store

IS_NATIVE = cpu_has("avx512bf16")


def emit_paired_multiply_add(builder: Any, one: Any, other: Any, total: Any) -> Any:
    """Each lane of the factors holds two values, of successive depths."""
    pairs = ir.VectorType(cgutils.int32_t, LANES)
    kind = ir.FunctionType(VECTOR, [VECTOR, pairs, pairs])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512bf16.dpbf16ps.512")
    return builder.call(function, [total, builder.bitcast(other, pairs), builder.bitcast(one, pairs)])


@jit()
def room_to_round(size: int, weights: np.ndarray) -> np.ndarray:
    return np.empty(size if weights.itemsize == 2 else 0, weights.dtype)


def rounded(values: np.ndarray, room: np.ndarray) -> np.ndarray:
    """In a kernel: flat `values` in the type of `room`, which holds them if that is bfloat16."""
    raise TypeError("only a kernel can call this")


@overload(rounded)
def _choose_rounding(values, room):  # type: ignore[no-untyped-def]  # Numba compares these signatures
    def to_bfloat16(values, room):  # type: ignore[no-untyped-def]
        for at in range(0, len(values), LANES):
            store(room, at, load(values, at))
        return room

    return to_bfloat16 if room.dtype == types.uint16 else lambda values, room: values
