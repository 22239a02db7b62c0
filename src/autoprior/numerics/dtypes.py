"""Type promotion for NumPy arrays and PyTorch tensors."""

from typing import Any

from array_api_compat import array_namespace
from numpy import ndarray


def promote_to_float(x: Any) -> Any:
    """Convert a boolean or integer array or tensor to floating point; return any other as it is.

    Types of up to 16 bits become float32 and wider ones float64, as in NumPy's promotion rules.
    """
    if isinstance(x, ndarray) and x.dtype.kind == "f":  # Avoids the namespace lookup in solvers.
        return x
    xp = array_namespace(x)
    if xp.isdtype(x.dtype, ("real floating", "complex floating")):
        return x
    return xp.astype(x, xp.float32 if x.dtype.itemsize <= 2 else xp.float64)
