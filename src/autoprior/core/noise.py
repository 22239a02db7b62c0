"""The noise model."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy import ndarray

from ..errors import InputError
from .hashing import StoredRecord
from .typing import Shape

MAX_CORRELATION_LAG = 16
MAX_LEVEL = 1e153
"""The square of a larger level would overflow."""


@dataclass(frozen=True)
class Noise:
    """Gaussian, Poisson and multiplicative noise, in any combination.

    The variance at a signal value `dark + v` is `std**2 + gain * v + (speckle * v)**2`.

    Parameters
    ----------
    std : float
        Standard deviation of the additive Gaussian part, in the units of the measurements.
    gain : float
        Measurement units per photon, for the Poisson part.
    speckle : float
        Relative standard deviation of the multiplicative part.
    dark : float
        The measured value of zero signal, such as a camera's offset.
    correlation : tuple of float
        Correlation of neighbouring samples, one value per signal axis. At lag k it is that value
        to the power k * k, as for white noise under a Gaussian blur.
    white : float
        The fraction of the variance to which `correlation` does not apply.
    is_partial : bool, keyword-only
        Whether denoising estimates the fields that are zero, such as the read noise `std` of a
        camera whose `gain` and `dark` are known. Otherwise zero means that a part is absent.

    Raises
    ------
    InputError
        If a level is negative or not finite, or `correlation` or `white` is out of range.
    """

    std: float = 0.0
    gain: float = 0.0
    speckle: float = 0.0
    dark: float = 0.0
    correlation: tuple[float, ...] = ()
    white: float = 0.0
    is_partial: bool = field(default=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("std", "gain", "speckle"):
            _check_range(name, getattr(self, name), 0, MAX_LEVEL)
        _check_range("dark", self.dark, -math.inf, math.inf)
        _check_range("white", self.white, 0, 1)
        if np.ndim(self.correlation) != 1:
            raise InputError(
                f"noise correlation must have one value per signal axis, got {self.correlation!r}"
            )
        if isinstance(self.correlation, ndarray):
            object.__setattr__(self, "correlation", tuple(self.correlation.tolist()))
        for value in self.correlation:
            _check_range("correlation", value, -1, 1)

    @property
    def stored_record(self) -> StoredRecord:
        """The fields under their names in format version 1, for digests and measurement files."""
        later_fields = {"is_partial": True} if self.is_partial else {}
        return StoredRecord(
            "Noise",
            std=self.std,
            gain=self.gain,
            speckle=self.speckle,
            dark=self.dark,
            correlation=self.correlation,
            white=self.white,
            **later_fields,
        )

    def make_uniform(self, std: float) -> Noise:
        """Return noise with the same correlation, and standard deviation `std` at all values."""
        return Noise(std, correlation=self.correlation, white=self.white)

    def compute_variance(self, value: ndarray) -> ndarray:
        """Return the variance at each signal `value`."""
        above_dark = np.maximum(value - self.dark, 0)
        return self.std**2 + self.gain * above_dark + (self.speckle * above_dark) ** 2

    def compute_spectrum(self, shape: Shape) -> ndarray:
        """Return the variance at each DCT frequency of `shape`, relative to that of a sample."""
        spectrum = np.ones(())
        correlations = self.correlation or (0.0,) * len(shape)
        for size, correlation in zip(shape, correlations, strict=True):
            lags = np.arange(1, min(size, MAX_CORRELATION_LAG))
            angles = np.pi * np.arange(size)[:, None] / size
            # The inner product of each cosine with itself, shifted by each lag.
            boundary_terms = np.sin(lags * angles) / np.maximum(np.sin(angles), 1e-300)
            products = 2 * ((size - lags) * np.cos(lags * angles) - boundary_terms) / size
            power = 1 + products @ correlation ** (lags**2)
            spectrum = np.multiply.outer(spectrum, np.maximum(power, 0))
        return self.white + (1 - self.white) * spectrum


def _check_range(name: str, value: float, low: float, high: float) -> None:
    try:
        is_valid = math.isfinite(value) and low <= float(value) <= high
    except TypeError:
        is_valid = False
    if not is_valid:
        raise InputError(
            f"noise {name} must be a finite number in [{low:g}, {high:g}], got {value!r}"
        )
