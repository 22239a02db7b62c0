"""Explicit float32 SIMD vectors for Numba, as portable LLVM vector types.

Loops over 16 to 64 channels are too short for LLVM's loop vectorizer, whose alias checks and
remainder loops cost as much as the arithmetic.

The operations are named after their instructions. An ``offset`` counts elements from the start of
an array's data, whatever its shape, and is not bounds-checked. A ``like`` argument is a vector that
only selects the length of the result.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, register_model

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

FLOAT_BYTES = 4
VECTOR_LENGTH = 16
"""Floats in one cache line. Rows of channels are padded to a multiple of this."""
REGISTER_LENGTH = 16 if "+avx512f" in get_host_cpu_features() else 8
"""Floats in one SIMD register."""


class VectorType(types.Type):
    """The Numba type of a vector of `lane_count` float32 values."""

    def __init__(self, lane_count: int) -> None:
        self.lane_count = lane_count
        super().__init__(f"float32x{lane_count}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, ir.VectorType(ir.FloatType(), numba_type.lane_count))


def allocate_aligned(*shape: int) -> np.ndarray:
    """Return a float32 array of zeros whose data starts on a cache line boundary."""
    size = int(np.prod(shape))
    buffer = np.zeros(size + VECTOR_LENGTH, np.float32)
    start = -buffer.ctypes.data % (FLOAT_BYTES * VECTOR_LENGTH) // FLOAT_BYTES
    return buffer[start : start + size].reshape(shape)


def _define_zero_constructor(lane_count: int) -> Any:
    @intrinsic
    def make_zero(_: Any) -> Any:
        numba_type = VectorType(lane_count)
        return numba_type(), lambda context, *_: context.get_value_type(numba_type)(None)

    return make_zero


make_zero_vector = _define_zero_constructor(VECTOR_LENGTH)
make_zero_quad_vector = _define_zero_constructor(4 * VECTOR_LENGTH)
make_zero_register = _define_zero_constructor(REGISTER_LENGTH)
make_zero_register_pair = _define_zero_constructor(2 * REGISTER_LENGTH)


def emit_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, pointee_type: Any
) -> Any:
    """Emit the address of element `offset` of `array`, as a pointer to `pointee_type`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), pointee_type.as_pointer())


def _emit_splat(builder: Any, scalar: Any, vector_type: Any) -> Any:
    undefined = ir.Constant(vector_type, ir.Undefined)
    index_type = ir.IntType(32)
    vector = builder.insert_element(undefined, scalar, index_type(0))
    zero_indices = ir.VectorType(index_type, vector_type.count)(None)
    return builder.shuffle_vector(vector, undefined, zero_indices)


@intrinsic
def load(_: Any, like: Any, array: Any, offset: Any) -> Any:
    """Return consecutive elements of `array`, starting at `offset`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = emit_pointer(context, builder, array, args[1], args[2], args[0].type)
        return builder.load(pointer, align=FLOAT_BYTES)

    return like(like, array, types.intp), emit_code


@intrinsic
def broadcast(_: Any, like: Any, array: Any, offset: Any) -> Any:
    """Return a vector with element `offset` of `array` in every lane."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = emit_pointer(context, builder, array, args[1], args[2], ir.FloatType())
        return _emit_splat(builder, builder.load(pointer), args[0].type)

    return like(like, array, types.intp), emit_code


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` to consecutive elements of `array`, starting at `offset`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = emit_pointer(context, builder, array, args[0], args[1], args[2].type)
        builder.store(args[2], pointer, align=FLOAT_BYTES)

    return types.none(array, types.intp, vector), emit_code


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return the fused multiply-add ``a * b + c``."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(args[0].type, [args[0].type] * 3)
        name = f"llvm.fmuladd.v{a.lane_count}f32"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, args)

    return a(a, b, c), emit_code


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes of `vector`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        float_type = ir.FloatType()
        function_type = ir.FunctionType(float_type, [float_type, args[0].type])
        name = f"llvm.vector.reduce.fadd.v{vector.lane_count}f32"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, [float_type(-0.0), args[0]], fastmath=("reassoc",))

    return types.float32(vector), emit_code


def _emit_row_pointers(
    context: Any, builder: Any, matrix_type: Any, matrix: Any, offset: Any
) -> list[Any]:
    """Emit a register pointer to each row of the square block of `matrix` at `offset`."""
    register_type = ir.VectorType(ir.FloatType(), REGISTER_LENGTH)
    shape = context.make_array(matrix_type)(context, builder, matrix).shape
    pitch = builder.extract_value(shape, 1)
    pointers = []
    for row in range(REGISTER_LENGTH):
        start = builder.add(offset, builder.mul(pitch, pitch.type(row)))
        pointers.append(emit_pointer(context, builder, matrix_type, matrix, start, register_type))
    return pointers


@intrinsic
def store_transposed(_: Any, out: Any, out_offset: Any, matrix: Any, offset: Any) -> Any:
    """Write the transpose of the block of `matrix` at `offset` to `out` at `out_offset`.

    The block has `REGISTER_LENGTH` rows and columns, and is transposed by perfect shuffles.
    """

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        half = REGISTER_LENGTH // 2
        # The first mask interleaves the low halves of two registers, the second the high halves.
        interleaved = np.arange(2 * REGISTER_LENGTH).reshape(2, -1).T.reshape(2, -1).tolist()
        masks = [ir.VectorType(ir.IntType(32), REGISTER_LENGTH)(lanes) for lanes in interleaved]
        sources = _emit_row_pointers(context, builder, matrix, *args[2:])
        rows = [builder.load(pointer, align=FLOAT_BYTES) for pointer in sources]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in masks]
        destinations = _emit_row_pointers(context, builder, out, *args[:2])
        for row, pointer in zip(rows, destinations, strict=True):
            builder.store(row, pointer, align=FLOAT_BYTES)

    return types.none(out, types.intp, matrix, types.intp), emit_code


def _define_binary_operation(emit_operation: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply_operation(_: Any, a: Any, b: Any) -> Any:
        return a(a, b), lambda context, builder, signature, args: emit_operation(builder, *args)

    return apply_operation


def _emit_select_where_positive(builder: Any, condition: Any, value: Any) -> Any:
    zero = ir.Constant(condition.type, None)
    return builder.select(builder.fcmp_ordered(">", condition, zero), value, zero)


add = _define_binary_operation(lambda builder, a, b: builder.fadd(a, b))
subtract = _define_binary_operation(lambda builder, a, b: builder.fsub(a, b))
multiply = _define_binary_operation(lambda builder, a, b: builder.fmul(a, b))
divide = _define_binary_operation(lambda builder, a, b: builder.fdiv(a, b))
select_where_positive = _define_binary_operation(_emit_select_where_positive)
"""``select_where_positive(condition, value)`` is `value` where ``condition > 0``, else zero."""
