"""Gaussian blur."""

import math

import numpy as np
from array_api_compat import array_namespace
from numpy import ndarray

from ..core import Array, Operator, Shape, Window
from ..core.arguments import validate_positive
from ..core.operator import SOLVER_TOLERANCE
from ..numerics.conjugate_gradient import solve_conjugate_gradient
from ..numerics.dct import apply_dct_filter
from ..numerics.dtypes import promote_to_float

RADIUS_IN_STDS = 3
"""The distance beyond which tiling treats the kernel as zero."""
TRUNCATION_IN_STDS = 6
"""The distance at which the kernel is truncated."""
MAX_REFLECTIONS = 64
"""Limits the kernel's radius to this multiple of the axis size."""
IMPUTATION_ITERATIONS = 40
"""Conjugate gradient iterations for the missing measurements in `solve_regularized`."""


class Blur(Operator):
    """Convolve each channel with a Gaussian kernel, with reflecting boundaries.

    Parameters
    ----------
    shape : tuple of int
        The signal's shape, with 1 to 3 axes.
    std : float
        The kernel's standard deviation along every axis, in samples.
    channels : int
        The number of channels.

    Raises
    ------
    InputError
        If `std` is not positive and finite.
    """

    stride = 1
    norm_bound = 1.0

    def __init__(self, shape: Shape, std: float, channels: int = 1) -> None:
        super().__init__(shape, channels)
        validate_positive("the blur's std", std)
        self.std = std
        self.kernel_radius = math.ceil(RADIUS_IN_STDS * std)
        # One array with a row for each axis, so that `convert_arrays` moves it to a device.
        self._transfer_functions = np.zeros((self.ndim, max(self.shape) + 1))
        for axis, size in enumerate(self.shape):
            self._transfer_functions[axis, : size + 1] = _compute_transfer_function(std, size)

    def forward(self, x: Array) -> Array:
        """Blur `x` along each axis, by an FFT of its symmetric extension."""
        x = promote_to_float(x)
        xp = array_namespace(x)
        for axis, size in enumerate(self.shape):
            rows = xp.moveaxis(x, axis, -1)
            spectrum = xp.fft.rfft(xp.concat([rows, xp.flip(rows, axis=-1)], axis=-1))
            transfer = xp.astype(self._transfer_functions[axis, : size + 1], x.dtype)
            x = xp.moveaxis(xp.fft.irfft(spectrum * transfer, n=2 * size)[..., :size], -1, axis)
        return x

    def adjoint(self, y: Array) -> Array:
        """Blur `y`, since the operator is symmetric."""
        return self.forward(y)

    @property
    def output_shape(self) -> Shape:
        """The signal's shape."""
        return self.signal_shape

    def crop(self, window: Window) -> Blur:
        """Return the same blur on the shape of `window`."""
        return Blur(tuple(span.stop - span.start for span in window), self.std, self.channels)

    def solve_regularized(
        self,
        y: ndarray,
        penalty: ndarray,
        response: ndarray,
        steps: int,
        kept: ndarray | None = None,
    ) -> ndarray:
        """Solve in closed form in the DCT basis, which diagonalizes the blur.

        Measurements outside `kept` are first replaced by the values that have zero residual.
        That system is well conditioned, unlike the normal equations for x.
        """
        if kept is not None and not kept.all():
            missing = ~kept
            residual_filter = penalty / (response + penalty)
            y = y - solve_conjugate_gradient(
                lambda values: missing * apply_dct_filter(values, residual_filter),
                missing * apply_dct_filter(y, residual_filter),
                IMPUTATION_ITERATIONS,
                tolerance=SOLVER_TOLERANCE,
            )
        return apply_dct_filter(self.adjoint(y), 1 / (response + penalty))


def _compute_transfer_function(std: float, size: int) -> ndarray:
    """Return the real FFT, of length `size` + 1, of the kernel wrapped to period 2 * `size`."""
    radius = math.ceil(min(TRUNCATION_IN_STDS * std, MAX_REFLECTIONS * size))
    lags = np.arange(-radius, radius + 1)
    taps = np.bincount(lags % (2 * size), np.exp(-0.5 * (lags / std) ** 2), 2 * size)
    return np.fft.rfft(taps / taps.sum()).real
