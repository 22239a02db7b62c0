"""Normalization, so that priors receive a signal with mean 0 and standard deviation 1."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from ..core import Array, Noise, Operator, Problem
from ..errors import InputError
from ..kspace.noise import scale_kspace_noise
from ..numerics.channels import compute_channel_means, repeat_along_rows

MIN_CONSTANT_RESPONSE = 1e-6
"""Below this relative response to a constant signal, the mean cannot be estimated."""
MIN_RELATIVE_SCALE = 1e-13
"""A scale below this fraction of the offset is rounding error: the channel is constant."""
MIN_SCALE = 1e-150
"""The scale of an all-zero signal. Its square does not underflow."""
CHUNK_VALUES = 2**18
"""Sums over a signal convert this many values to float64 at a time."""


@dataclass(frozen=True, eq=False)
class NormalizedProblem:
    """A problem in normalized units, and the map back to the original units.

    Attributes
    ----------
    problem : Problem
        The problem whose signal is ``(x - offset) / scale``.
    offset, scale : ndarray of shape (channels,)
        In the units of the original signal.
    """

    problem: Problem
    offset: ndarray
    scale: ndarray

    @classmethod
    def from_problem(cls, problem: Problem) -> Self:
        """Normalize by `estimate_normalization`. The noise becomes independent of the signal."""
        offset, scale = estimate_normalization(problem)
        noise = problem.noise
        if problem.operator.fourier:
            noise = None if noise is None else scale_kspace_noise(noise, scale[0])
            y = np.divide(problem.y, scale[0], dtype=np.float64).astype(np.float32)
            return cls(Problem(problem.operator, y, noise), offset, scale)
        if noise is not None:
            noise = noise.make_uniform(problem.noise_std / scale[0])
        y = _subtract_offset(problem, offset)
        y /= repeat_along_rows(scale, y) if problem.operator.pointwise else scale[0]
        bounds = _normalize_bounds(problem, offset, scale)
        transform = problem.transform.normalize(offset, scale) if problem.transform else None
        return cls(Problem(problem.operator, y, noise, bounds, transform=transform), offset, scale)

    @classmethod
    def from_offset_and_scale(cls, problem: Problem, offset: ArrayLike, scale: ArrayLike) -> Self:
        """Normalize by given values, such as those of a flow's training data.

        The noise model keeps its dependence on the signal. If `scale` differs between channels
        and the problem has noise or mixes channels, the measurements are divided by the root mean
        square of `scale`, and the remaining factors become part of the operator.

        Parameters
        ----------
        problem : Problem
            The problem in its original units.
        offset, scale : float or array_like of shape (channels,)
            In the units of the signal.

        Raises
        ------
        InputError
            If `offset` is not finite, or `scale` is not finite and positive.
        """
        offset = np.full(problem.channels, offset, float)
        scale = np.full(problem.channels, scale, float)
        if not (np.isfinite([offset, scale]).all() and scale.min() > 0):
            raise InputError(
                f"offset must be finite and scale > 0, got offset={offset} and scale={scale}"
            )
        operator = problem.operator
        y = _subtract_offset(problem, offset)
        rms_scale = _compute_rms(scale)
        if not np.ptp(scale):
            y /= rms_scale
        elif operator.stride and not problem.noise_std:
            y /= scale
        else:
            y /= rms_scale
            operator = operator @ _ChannelGain(operator, scale / rms_scale)
        noise = problem.noise
        if noise is not None:
            mean_response = _compute_mean_response(problem.operator, offset)
            noise = _normalize_noise(noise, mean_response, rms_scale)
        bounds = _normalize_bounds(problem, offset, scale)
        return cls(Problem(operator, y, noise, bounds), offset, scale)

    def restore(self, estimate: ndarray) -> ndarray:
        """Convert an estimate of shape (*shape, channels) to the original units."""
        x = estimate.astype(np.result_type(estimate, self.scale))
        x *= repeat_along_rows(self.scale, x)
        x += repeat_along_rows(self.offset, x)
        return x

    def restore_noise(self, noise: Noise, operator: Operator) -> Noise:
        """Convert a noise model of `problem` to the units of the original `operator`'s output."""
        rms_scale = _compute_rms(self.scale)
        mean_response = _compute_mean_response(operator, self.offset)
        return _normalize_noise(noise, -mean_response / rms_scale, 1 / rms_scale)


def estimate_normalization(problem: Problem) -> tuple[ndarray, ndarray]:
    """Estimate the signal's mean and standard deviation from the measurements.

    For a pointwise operator, no copy of the measurements is made.

    Returns
    -------
    offset, scale : ndarray of shape (channels,)
        The scale is positive. It is the same for all channels, except in a series without noise,
        whose channels may be table columns with different units.
    """
    if problem.operator.fourier:
        # The background of an MR image is zero, and nearly all of its energy is measured.
        energy = np.sum(np.square(problem.y, dtype=np.float64))
        rms = np.sqrt(energy / math.prod(problem.operator.signal_shape)) or 1.0
        return np.zeros(problem.channels), np.full(problem.channels, rms)
    if problem.operator.pointwise:
        offset, scale = _compute_sample_moments(problem)
    else:
        offset, scale = _estimate_indirect_moments(problem)
    min_scale = MIN_RELATIVE_SCALE * np.abs(offset)
    return offset, np.where(scale <= min_scale, np.maximum(min_scale, MIN_SCALE), scale)


def _compute_sample_moments(problem: Problem) -> tuple[ndarray, ndarray]:
    """Return the mean and standard deviation of the measured samples."""
    y = problem.y
    measured = problem.operator.measured
    if problem.transform and problem.ndim > 1:  # Every sample is measured, and there are many.
        mean = compute_channel_means(y)
        sample = y[:: 1 + y.size // CHUNK_VALUES].astype(np.float64)
        sample -= repeat_along_rows(mean, sample)
        return mean, np.full(problem.channels, _compute_rms(sample))
    axes = tuple(range(problem.ndim))
    counts = measured.sum(axes)
    mean = y.sum(axes, np.float64) / np.maximum(counts, 1)

    squared_errors = np.zeros(problem.channels)
    chunk_rows = max(CHUNK_VALUES // y[0].size, 1)
    for start in range(0, len(y), chunk_rows):
        rows = slice(start, start + chunk_rows)
        squared_errors += np.sum((y[rows] - mean * measured[rows]) ** 2, axes)
    if problem.ndim == 1 and not problem.noise_std:
        return mean, np.sqrt(squared_errors / np.maximum(counts, 1))
    return mean, np.full(problem.channels, np.sqrt(squared_errors.sum() / max(counts.sum(), 1)))


def _estimate_indirect_moments(problem: Problem) -> tuple[ndarray, ndarray]:
    """Fit a constant signal by least squares, and take the scale from the residual."""
    operator = problem.operator
    gain = operator.estimate_gain()
    unit_vectors = np.eye(problem.channels)
    responses = np.stack([operator.measure_constant(unit).ravel() for unit in unit_vectors], 1)
    mean = np.linalg.lstsq(responses, problem.y.ravel(), rcond=MIN_CONSTANT_RESPONSE)[0]
    mean[np.sqrt(np.mean(responses**2, 0)) <= MIN_CONSTANT_RESPONSE * gain] = 0
    residual = _subtract_offset(problem, mean)
    residual_rms = np.sqrt(np.sum(residual**2) / max(operator.measured.sum(), 1))
    return mean, np.full(problem.channels, residual_rms / (gain or 1))


def _subtract_offset(problem: Problem, offset: ndarray) -> ndarray:
    """Return the measurements of ``x - offset`` as a new float64 array."""
    if problem.transform:
        y = problem.y.astype(np.float64)
        y -= repeat_along_rows(offset, y)
        return y
    return np.subtract(problem.y, problem.operator.measure_constant(offset), dtype=np.float64)


def _compute_rms(scale: ndarray) -> float:
    return float(np.sqrt(np.mean(scale**2)))


def _compute_mean_response(operator: Operator, offset: ndarray) -> float:
    """Return the mean measurement of the constant signal `offset`."""
    return float(np.mean(operator.measure_constant(offset)[operator.measured]))


def _normalize_bounds(
    problem: Problem, offset: ndarray, scale: ndarray
) -> tuple[ndarray, ndarray] | None:
    if problem.bounds is None:
        return None
    low, high = problem.bounds
    return (low - offset) / scale, (high - offset) / scale


def _normalize_noise(noise: Noise, offset: float, scale: float) -> Noise:
    """Return the noise model of ``(y - offset) / scale``."""
    dark = (noise.dark - offset) / scale if noise.gain or noise.speckle else 0.0
    return replace(noise, std=noise.std / scale, gain=noise.gain / scale, dark=dark)


class _ChannelGain(Operator):
    """Multiply each channel of the signal of `operator` by its entry of `gains`."""

    def __init__(self, operator: Operator, gains: ndarray) -> None:
        super().__init__(operator.shape, operator.channels)
        self.gains = gains

    def forward(self, x: Array) -> Array:
        return x * self.gains

    def adjoint(self, y: Array) -> Array:
        return y * self.gains
