"""An inverse problem: an operator, its measurements, and what is known of the noise and signal."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy import ndarray

from ..errors import InputError
from .hashing import compute_digest
from .noise import Noise
from .operator import Operator
from .transform import SampleTransform
from .typing import Shape, Window

MAX_MAGNITUDE = 1e100
"""The square of a larger measurement could overflow in a sum."""


class ProblemKind(StrEnum):
    """The classes of operator that have their own validation scheme and default candidates."""

    DENOISING = "denoising"
    """Every sample is measured directly."""
    IMPUTATION = "imputation"
    """Some samples are measured directly, and the others not at all."""
    KSPACE = "kspace"
    """Fourier coefficients of complex coil images are measured."""
    LOCAL = "local"
    """Each measurement depends on nearby samples only, as in a blur, so tiling is possible."""
    GLOBAL = "global"
    """A measurement may depend on any sample, as in compressive sensing."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Measurements y = A x + w. It never holds the true x.

    Parameters
    ----------
    operator : Operator
        The linear map A.
    y : array_like
        Real measurements of shape `operator.output_shape`. A last axis of size 1 may be omitted.
        Entries where `operator.measured` is false are ignored.
    noise : Noise or float, optional
        The model of w, or its standard deviation in the units of `y`. If omitted, it is estimated
        where the operator allows that.
    bounds : tuple, optional
        The range (low, high) of x. Each is a number, one number per channel, or None for no limit.
    transform : SampleTransform, optional
        Set by the package on a denoising problem whose noise it has made uniform: the map that
        gave `y` from the user's measurements.

    Raises
    ------
    InputError
        If `y` has the wrong shape or is not finite, `noise` does not suit the signal's axes, or
        `bounds` is not a valid range.
    """

    operator: Operator
    y: ndarray
    noise: Noise | None = None
    bounds: tuple[Any, Any] | None = None
    transform: SampleTransform | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.operator, Operator):
            raise InputError(
                f"operator must be an autoprior.Operator, got {type(self.operator).__name__};"
                " for an operator of another library, use autoprior.adapt(operator, y)"
            )
        object.__setattr__(self, "y", _validate_measurements(self.y, self.operator.measured))
        object.__setattr__(self, "noise", _validate_noise(self.noise, self.ndim))
        object.__setattr__(self, "bounds", _validate_bounds(self.bounds, self.channels))

    @property
    def shape(self) -> Shape:
        """The signal's shape, without its channel axis."""
        return self.operator.shape

    @property
    def ndim(self) -> int:
        """The number of signal axes: 1 for a series, 2 for an image and 3 for a volume."""
        return len(self.operator.shape)

    @property
    def channels(self) -> int:
        """The size of the signal's last axis."""
        return self.operator.channels

    @cached_property
    def kind(self) -> ProblemKind:
        """The class of the operator."""
        operator = self.operator
        if operator.pointwise:
            return ProblemKind.DENOISING if operator.measured.all() else ProblemKind.IMPUTATION
        if operator.fourier:
            return ProblemKind.KSPACE
        return ProblemKind.LOCAL if operator.stride else ProblemKind.GLOBAL

    @property
    def is_image(self) -> bool:
        """Whether the signal has two axes."""
        return self.ndim == 2

    @property
    def is_denoising(self) -> bool:
        """Whether every sample is measured directly."""
        return self.kind is ProblemKind.DENOISING

    @property
    def has_exact_samples(self) -> bool:
        """Whether this is imputation without noise, where an estimate must equal `y` if known."""
        return self.kind is ProblemKind.IMPUTATION and not self.noise_std

    @property
    def noise_std(self) -> float:
        """The root mean variance of the noise, in the units of `y`; 0 if no noise is known."""
        if self.noise is None:
            return 0.0
        if not (self.noise.gain or self.noise.speckle):
            return float(self.noise.std)
        values = self.y[self.operator.measured]
        return float(
            np.sqrt(self.noise.compute_variance(values if values.size else np.zeros(1)).mean())
        )

    @property
    def fingerprint(self) -> str:
        """A digest of the operator, measurements, noise and bounds. Studies store it."""
        bounds = np.hstack(self.bounds or [0]).astype(float)
        noise = None if self.noise is None else self.noise.stored_record
        return compute_digest(self.operator.fingerprint, self.y, noise, bounds)

    def crop(self, window: Window) -> Problem:
        """Return the problem for the part of the signal in `window`, one slice per axis."""
        if tuple(axis.stop - axis.start for axis in window) == self.shape:
            return self
        stride = self.operator.stride or 1
        y_window = tuple(slice(axis.start // stride, -(-axis.stop // stride)) for axis in window)
        transform = self.transform.crop(window) if self.transform else None
        operator = self.operator.crop(window)
        return replace(self, operator=operator, y=self.y[y_window], transform=transform)

    def enforce_constraints(self, x: ndarray) -> ndarray:
        """Return the estimate `x` clipped to `bounds`, and with exact samples restored."""
        if self.bounds:
            x = np.clip(x, *self.bounds)
        if self.has_exact_samples:
            x = np.where(self.operator.measured, self.y, x)
        return x


def _validate_measurements(values: Any, measured: ndarray) -> ndarray:
    y = np.asarray(values)
    if y.dtype.kind not in "buif":
        raise InputError(f"y must hold real numbers, got {y.dtype}")
    if measured.shape not in (y.shape, (*y.shape, 1)):
        raise InputError(f"y must have the operator's output shape {measured.shape}, got {y.shape}")
    y = y.reshape(measured.shape).astype(np.result_type(y, np.float32), copy=False)
    if not measured.all():
        y = np.where(measured, y, 0)
    if not np.isfinite(y).all():
        raise InputError(f"{np.sum(~np.isfinite(y))} measurements in y are NaN or infinite")
    if y.itemsize > 4 and max(y.max(), -y.min()) > MAX_MAGNITUDE:
        raise InputError(
            f"y must be at most {MAX_MAGNITUDE:g} in magnitude, got {np.abs(y).max():g};"
            " is that a sentinel value?"
        )
    return y


def _validate_noise(noise: Any, ndim: int) -> Noise | None:
    if isinstance(noise, Real):
        return Noise(float(noise))
    if not isinstance(noise, Noise | None):
        raise InputError(f"noise must be a Noise or a standard deviation, got {noise!r}")
    if noise is not None and len(noise.correlation) not in (0, ndim):
        raise InputError(
            f"noise.correlation must have one value for each of the {ndim} signal axes,"
            f" got {noise.correlation}"
        )
    return noise


def _validate_bounds(bounds: Any, channel_count: int) -> tuple[Any, Any] | None:
    if bounds is None:
        return None
    try:
        low, high = bounds
        low = np.asarray(-np.inf if low is None else low, float)
        high = np.asarray(np.inf if high is None else high, float)
    except TypeError, ValueError:
        raise InputError(f"bounds must be a pair (low, high) of numbers, got {bounds!r}") from None
    if not {low.shape, high.shape} <= {(), (1,), (channel_count,)}:
        raise InputError(
            f"each bound must be one number or {channel_count}, one per channel,"
            f" got shapes {low.shape} and {high.shape}"
        )
    if not np.all((low <= high) & (low < np.inf) & (high > -np.inf)):
        raise InputError(f"bounds must satisfy low <= high, got low={low} and high={high}")
    # Python floats, unlike NumPy's, do not promote a float32 estimate.
    return (low if low.ndim else low.item()), (high if high.ndim else high.item())
