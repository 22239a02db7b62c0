"""Compressive sensing with a subsampled Gaussian circulant matrix."""

import math
from typing import Self

import numpy as np
from array_api_compat import array_namespace
from numpy import ndarray

from ..core import Array, Operator, Shape
from ..errors import InputError
from ..numerics.dtypes import promote_to_float


class Circulant(Operator):
    """Measure ``(taps * (signs x))[rows]``, with * the circular convolution and x flattened.

    Parameters
    ----------
    shape : tuple of int
        The signal's shape, with 1 to 3 axes.
    channels : int
        The number of channels.
    signs : ndarray of shape (values,)
        A factor of -1 or 1 for each value of the signal.
    taps : ndarray of shape (values,)
        The first column of the circulant matrix.
    rows : ndarray of int, shape (measurements,)
        The distinct indices of the rows that are measured.

    Raises
    ------
    InputError
        If an array does not match the signal's size.
    """

    def __init__(
        self, shape: Shape, channels: int, signs: ndarray, taps: ndarray, rows: ndarray
    ) -> None:
        super().__init__(shape, channels)
        size = math.prod(self.signal_shape)
        if signs.shape != (size,) or taps.shape != (size,):
            raise InputError(
                f"signs and taps must have shape ({size},), got {signs.shape} and {taps.shape}"
            )
        if rows.ndim != 1 or len(np.unique(rows[(rows >= 0) & (rows < size)])) != len(rows):
            raise InputError(f"rows must be a vector of distinct indices in [0, {size})")
        self.signs = signs
        self.taps = taps
        self.rows = rows.astype(np.int64)
        self._spectrum = np.fft.rfft(taps.astype(np.float64))
        self._spectrum_complex64 = self._spectrum.astype(np.complex64)

    @classmethod
    def random(cls, shape: Shape, count: int, channels: int = 1, seed: int = 0) -> Self:
        """Draw an operator that preserves the signal's energy in expectation.

        Parameters
        ----------
        shape : tuple of int
            The signal's shape.
        count : int
            The number of measurements.
        channels : int
            The number of channels.
        seed : int
            The random seed.

        Returns
        -------
        Circulant

        Raises
        ------
        InputError
            If `count` is not between 1 and the number of values in the signal.
        """
        size = math.prod(shape) * channels
        if not 1 <= count <= size:
            raise InputError(f"cannot take {count} measurements of a signal with {size} values")
        rng = np.random.default_rng(seed)
        signs = rng.choice(np.array([-1, 1], np.float32), size)
        taps = rng.normal(0, count**-0.5, size)
        rows = np.sort(rng.choice(size, count, replace=False))
        return cls(shape, channels, signs, taps, rows)

    def _get_spectrum(self, x: Array) -> Array:
        """Return the FFT of `taps` in the precision of `x`."""
        return self._spectrum_complex64 if x.dtype == array_namespace(x).float32 else self._spectrum

    def forward(self, x: Array) -> Array:
        """Apply the signs, convolve by FFT, and select the rows."""
        x = promote_to_float(x)
        xp = array_namespace(x)
        spectrum = xp.fft.rfft(x.reshape(-1) * self.signs) * self._get_spectrum(x)
        return xp.fft.irfft(spectrum, n=len(self.signs))[self.rows]

    def adjoint(self, y: Array) -> Array:
        """Zero-fill the missing rows, correlate by FFT, and apply the signs."""
        y = promote_to_float(y)
        xp = array_namespace(y)
        zero_filled = xp.zeros_like(self.signs, dtype=y.dtype)
        zero_filled[self.rows] = y
        spectrum = xp.fft.rfft(zero_filled) * xp.conj(self._get_spectrum(y))
        return (xp.fft.irfft(spectrum, n=len(self.signs)) * self.signs).reshape(self.signal_shape)

    @property
    def output_shape(self) -> Shape:
        """(measurements,)."""
        return (len(self.rows),)
