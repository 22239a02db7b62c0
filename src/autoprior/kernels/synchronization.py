"""Sequentially consistent atomic operations on int64 arrays, for kernels that share work."""

import sys
from typing import Any

from numba import types

from .simd import emit_pointer, intrinsic

INT64_BYTES = 8

yield_processor = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)
"""Let the operating system run another thread, so that a spinning thread starves no other."""


@intrinsic
def load_atomic(_: Any, array: Any, offset: Any) -> Any:
    """Return element `offset` of the flattened `array`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element_type = context.get_value_type(types.int64)
        pointer = emit_pointer(context, builder, array, args[0], args[1], element_type)
        return builder.load_atomic(pointer, "seq_cst", INT64_BYTES, typ=element_type)

    return types.int64(array, types.intp), emit_code


@intrinsic
def fetch_max(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Raise element `offset` of the flattened `array` to `value`, and return its previous value."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = emit_pointer(context, builder, array, args[0], args[1], args[2].type)
        return builder.atomic_rmw("max", pointer, args[2], "seq_cst")

    return types.int64(array, types.intp, types.int64), emit_code
