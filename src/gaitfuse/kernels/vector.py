"""A SIMD vector type for Numba. LLVM maps it to AVX-512, AVX2 or NEON, so every kernel is written once."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model


def cpu_has(feature: str) -> bool:
    features = config.CPU_FEATURES
    return f"+{feature}" in (binding.get_host_cpu_features().flatten() if features is None else features)


LANES = 16 if cpu_has("avx512f") else 8
VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSED = ("contract",)  # lets a product and a sum become one instruction


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("gaitfuse.Vector")


vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR)


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    """Of the float at `offset` in a contiguous array, counted as if it were flat."""
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def emit_load(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, VECTOR.as_pointer()), align=4)


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    """A pointer to uint16 gets the values rounded to bfloat16."""
    if pointer.type.pointee != VECTOR.element:
        words = ir.VectorType(cgutils.int32_t, LANES)
        upper_halves = builder.lshr(
            builder.add(builder.bitcast(value, words), words([0x8000] * LANES)), words([16] * LANES)
        )
        value = builder.trunc(upper_halves, ir.VectorType(pointer.type.pointee, LANES))
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=4)


def emit_prefetch(builder: Any, pointer: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    read, into_second_level, data = (cgutils.int32_t(flag) for flag in (0, 2, 1))
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t), read, into_second_level, data])


def emit_splat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(VECTOR(ir.Undefined), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))


def emit_multiply_add(builder: Any, one: Any, other: Any, total: Any) -> Any:
    return builder.fadd(builder.fmul(one, other, flags=_FUSED), total, flags=_FUSED)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return emit_load(builder, address(context, builder, array, *values))

    return vector(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        emit_store(builder, address(context, builder, array, *values[:2]), values[2])

    return types.void(array, types.intp, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for a cache line that will be read soon. Any offset is safe."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        emit_prefetch(builder, address(context, builder, array, *values))

    return types.void(array, types.intp), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A number in every lane."""
    return vector(types.float32), lambda _context, builder, _signature, values: emit_splat(builder, values[0])


@intrinsic
def maximum(_: Any, one: Any, other: Any) -> Any:
    """NaN where either is, as in torch, so that diverged weights show."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        first, second = values
        keep_first = builder.or_(builder.fcmp_ordered(">", first, second), builder.fcmp_unordered("uno", first, first))
        return builder.select(keep_first, first, second)

    return vector(vector, vector), emit


@intrinsic
def rectify(_: Any, value: Any, slope: Any) -> Any:
    """A leaky ReLU, for a slope from 0 to 1. NaN stays NaN with no test for it, since its product is NaN too."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        scaled = builder.fmul(emit_splat(builder, values[1]), values[0])
        return builder.select(builder.fcmp_ordered(">", values[0], scaled), values[0], scaled)

    return vector(vector, types.float32), emit


@intrinsic
def where_positive(_: Any, test: Any, one: Any, other: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", values[0], VECTOR(None)), *values[1:])

    return vector(vector, vector, vector), emit


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """`operation` on two vectors, or on a number and a vector."""

    @intrinsic
    def apply(_: Any, one: Any, other: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            first = values[0] if one == vector else emit_splat(builder, values[0])
            return getattr(builder, instruction)(first, values[1], flags=_FUSED)

        return vector(one if one == vector else types.float32, vector), emit

    overload(operation)(lambda one, other: (lambda one, other: apply(one, other)) if other == vector else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
