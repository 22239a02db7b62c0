"""Builds a `Problem` from an operator of SciPy, PyLops or deepinv, or from a PyTorch function."""

import math
from typing import Any

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from ..core import Noise, Problem, Shape
from ..core.arguments import validate_shape
from ..core.arrays import is_instance
from ..errors import InputError
from .external_operators import MatvecOperator, TorchFunctionOperator, build_problem


def adapt(
    operator: Any,
    y: Any,
    shape: Shape | None = None,
    *,
    noise: float | Noise | None = None,
    bounds: tuple[Any, Any] | None = None,
) -> Problem:
    """Build the problem ``y = A x + w`` for a real signal x and another library's operator A.

    Parameters
    ----------
    operator : object
        A dense or sparse matrix, or a SciPy or PyLops operator, acting on x flattened in C order;
        a linear PyTorch function of x; or a deepinv `LinearPhysics`.
    y : array_like or Tensor
        Real or complex measurements. For deepinv, a batch of size 1.
    shape : tuple of int, optional
        (length,), (height, width), (height, width, channels) or (depth, height, width, channels).
        It is required for a function. A matrix defaults to a series, a PyLops operator to its
        `dims`, and a deepinv physics always determines the shape.
    noise : float or Noise, optional
        The noise model or its standard deviation, in the units of A x. For deepinv, it defaults
        to the physics' noise model.
    bounds : tuple, optional
        The range (low, high) of x.

    Returns
    -------
    Problem
        Its operator is an `Identity` or `Mask` if A equals one.

    Raises
    ------
    InputError
        If the shapes do not match, or a deepinv physics or its noise model is not supported.
    """
    if is_instance(operator, "deepinv.physics", "Physics"):
        from .deepinv_physics import adapt_batch  # deepinv is an optional dependency.

        if is_instance(y, "torch", "Tensor") and len(y) != 1:
            raise InputError(
                f"y must be a batch of size 1, got size {len(y)};"
                " autoprior.interop.deepinv.Reconstructor takes larger batches"
            )
        return adapt_batch(operator, y, noise, bounds)[0]

    if shape is not None:
        shape = validate_shape(shape, max_ndim=4)
    if callable(operator) and not hasattr(operator, "matvec"):
        if shape is None:
            raise InputError("shape is required if the operator is a function")
        function = TorchFunctionOperator(*_split_shape(shape), operator, shape, y)
        return build_problem(function, y, noise, bounds)

    try:
        linear = operator if hasattr(operator, "matvec") else aslinearoperator(operator)
    except TypeError, ValueError:
        raise InputError(
            "operator must be a matrix, a linear operator or a function,"
            f" got {type(operator).__name__}"
        ) from None
    shape = tuple(shape or getattr(linear, "dims", None) or linear.shape[1:])
    if math.prod(shape) != linear.shape[1]:
        raise InputError(f"the operator takes {linear.shape[1]} values, not shape {shape}")
    is_complex = np.dtype(linear.dtype).kind == "c" or np.iscomplexobj(y)
    y = np.asarray(y) + 0j if is_complex else np.asarray(y)
    return build_problem(MatvecOperator(*_split_shape(shape), linear, is_complex), y, noise, bounds)


def _split_shape(shape: Shape) -> tuple[Shape, int]:
    """Return the signal axes and the channel count. Only shapes with 3 or 4 axes have channels."""
    if not 1 <= len(shape) <= 4:
        raise InputError(f"shape must have 1 to 4 axes, got {shape}")
    return (shape, 1) if len(shape) <= 2 else (shape[:-1], shape[-1])
