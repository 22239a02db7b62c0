"""A linear map given as a dense matrix."""

import math

import numpy as np
from array_api_compat import array_namespace
from numpy import ndarray

from ..core import Array, Operator, Shape
from ..core.arguments import validate_size
from ..errors import InputError
from ..numerics.dtypes import promote_to_float


class Matrix(Operator):
    """Multiply the signal, flattened in C order, by a dense matrix.

    Parameters
    ----------
    matrix : ndarray of shape (measurements, values)
        A real matrix with a column for each value of the signal.
    shape : tuple of int, optional
        The signal's shape, with 1 to 3 axes. By default the signal is a series.
    channels : int
        The number of channels.

    Raises
    ------
    InputError
        If `matrix` is not real, finite and two-dimensional, or does not match the signal's size.
    """

    def __init__(self, matrix: ndarray, shape: Shape | None = None, channels: int = 1) -> None:
        matrix = np.asarray(matrix)
        if matrix.ndim != 2 or matrix.dtype.kind not in "buif":
            raise InputError(
                "the matrix must be two-dimensional and real,"
                f" got shape {matrix.shape} and dtype {matrix.dtype}"
            )
        if not np.isfinite(matrix).all():
            raise InputError("the matrix must be finite, but has NaN or infinite entries")
        if shape is None or not np.size(shape):
            shape = (matrix.shape[1] // validate_size("channels", channels),)
        super().__init__(shape, channels)
        if matrix.shape[1] != math.prod(self.signal_shape):
            raise InputError(
                f"the matrix has {matrix.shape[1]} columns, but the signal has"
                f" {math.prod(self.signal_shape)} values"
            )
        self.matrix = matrix.astype(np.float64)
        self._matrix_float32 = matrix.astype(np.float32)

    def _get_matrix(self, x: Array) -> Array:
        """Return the matrix in the precision of `x`."""
        return self._matrix_float32 if x.dtype == array_namespace(x).float32 else self.matrix

    def forward(self, x: Array) -> Array:
        """Multiply by the matrix."""
        x = promote_to_float(x)
        return self._get_matrix(x) @ x.reshape(-1)

    def adjoint(self, y: Array) -> Array:
        """Multiply by the transposed matrix."""
        y = promote_to_float(y)
        return (y @ self._get_matrix(y)).reshape(self.signal_shape)

    @property
    def output_shape(self) -> Shape:
        """(measurements,)."""
        return (len(self.matrix),)
