"""Variance stabilization: maps a signal to one with unit noise variance, and its estimate back."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray
from scipy import ndimage

from ..core import Noise, Problem, Window
from ..core.transform import SampleTransform
from ..numerics.channels import compute_channel_means, repeat_along_rows
from .estimation import estimate_channel_covariance, estimate_noise
from .variance_function import complete_noise_model

MIN_STD_PER_SIGNAL_STD = 1e-4
MIN_STD_PER_RANGE = 1e-9
"""With `MIN_STD_PER_SIGNAL_STD`, the lower bounds on the assumed noise std."""
MAX_STD_SAMPLES = 2**20
TARGET_PHOTON_COUNT = 30
"""The local mean pools enough samples to hold about this many photons."""
SMOOTHING_STDS = (0, 0.5, 0.8, 1.3, 2.2)
"""The Gaussian filters, in samples, between which the local mean interpolates."""
MIN_RELATIVE_VARIANCE = 1e-30
LOOKUP_TABLE_SIZE = 1025
DARK_PHOTON_COUNT = 0.1
"""Added to the photon count in the transform, which keeps its slope finite at zero."""
MIN_EIGENVALUE_RATIO = 1.5
"""Channels are decorrelated if the eigenvalues of their covariance differ by this factor."""
MIN_EIGENVALUE = 0.01
"""Limits the amplification by the decorrelation. The eigenvalues have mean 1."""


@dataclass(frozen=True, eq=False)
class StabilizedProblem:
    """A denoising problem whose noise has variance 1 and is uncorrelated between channels.

    The transform is ``(offset + x / std) @ inverse(mixing)``. Its first part is the tangent, at
    the local mean, to the integral of 1 / std. At high photon counts that equals the Anscombe
    transform; at low counts it avoids that transform's bias and uneven variance.

    Attributes
    ----------
    problem : Problem
        The transformed problem.
    noise : tuple of Noise
        The original noise: one model for all channels, or one for each.
    transform : SampleTransform
        Its `mixing` is the square root of the noise's covariance between channels.
    mean : ndarray of shape (channels,)
        The mean of the original measurements.
    """

    problem: Problem
    noise: tuple[Noise, ...]
    transform: SampleTransform
    mean: ndarray

    @classmethod
    def from_problem(cls, problem: Problem) -> StabilizedProblem:
        """Stabilize a denoising problem. Its noise is estimated as far as it is not given."""
        stated = problem.noise
        if stated is not None and not stated.is_partial:
            return cls.from_models(problem, (stated,))
        # The channels of an image or volume share a sensor; the columns of a table do not.
        groups = np.split(problem.y, 1 if problem.ndim > 1 else problem.channels, -1)
        models = tuple(estimate_noise(group) for group in groups)
        if stated is not None:
            pairs = zip(models, groups, strict=True)
            models = tuple(complete_noise_model(stated, *pair) for pair in pairs)
        mixing = estimate_mixing(problem.y, models) if problem.ndim > 1 else None
        return cls.from_models(problem, models, mixing)

    @classmethod
    def from_models(
        cls, problem: Problem, models: tuple[Noise, ...], mixing: ndarray | None = None
    ) -> StabilizedProblem:
        """Stabilize `problem` under one model for all channels, or one for each.

        `mixing`, of shape (channels, channels), is the identity by default.
        """
        y = problem.y if problem.ndim > 1 else problem.y.astype(np.float64)
        transform = _compute_transform(y, models)
        if mixing is not None:
            transform = replace(transform, mixing=mixing)
        is_shared = problem.ndim > 1 or len(models) == 1
        unit_noise = models[0].make_uniform(1.0) if is_shared else Noise(1.0)
        stabilized = Problem(problem.operator, transform.apply(y), unit_noise, transform=transform)
        return cls(stabilized, models, transform, compute_channel_means(y))

    def forward(self, x: ndarray) -> ndarray:
        """Transform a signal of shape (*shape, channels) to the stabilized domain."""
        return self.transform.apply(x)

    def restore(self, estimate: ndarray) -> ndarray:
        """Transform an estimate back, and give each channel the mean of its measurements."""
        x = self.transform.invert(estimate)
        # The local mean is correlated with each sample's noise, which biases the estimate down.
        x += repeat_along_rows(self.mean - compute_channel_means(x), x)
        return x

    def compute_relative_std(self, window: Window) -> ndarray:
        """Return the std that each sample in `window` implies by its own value, over `std`."""
        transform = self.transform.crop(window)
        if transform.std.ndim == 1:
            return np.ones(1)
        y = transform.invert(self.problem.y[window])
        relative_std = np.sqrt(compute_channel_variances(self.noise, y)) / transform.std
        is_uniform = [not (model.gain or model.speckle) for model in self.noise]
        return np.where(is_uniform, 1, relative_std)

    @property
    def std(self) -> ndarray:
        """The noise std in the original units. It broadcasts to the signal's shape."""
        return self.transform.std

    @cached_property
    def rms_std(self) -> float:
        """The root mean square of `std`, which converts a stabilized error to original units."""
        values = self.std.ravel()
        return float(np.sqrt(np.einsum("i,i", values, values, dtype=np.float64) / values.size))


def compute_channel_variances(models: tuple[Noise, ...], x: ndarray) -> ndarray:
    """Return the noise variance at each sample of `x`, under one model or one per channel."""
    groups = zip(models, np.split(x, len(models), -1), strict=True)
    return np.concatenate([model.compute_variance(group) for model, group in groups], -1)


def estimate_mixing(
    y: ndarray, models: tuple[Noise, ...], min_ratio: float = MIN_EIGENVALUE_RATIO
) -> ndarray:
    """Return the square root of the stabilized noise's covariance between the channels of `y`.

    It is the identity unless the eigenvalues differ by a factor of `min_ratio`.
    """
    identity = np.eye(y.shape[-1])
    if len(identity) == 1:
        return identity
    stabilized = _compute_transform(y, models).apply(y).astype(float)
    covariance = estimate_channel_covariance(stabilized, models[0].make_uniform(1.0))
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    if eigenvalues[-1] > min_ratio * eigenvalues[0]:
        return eigenvectors * np.sqrt(np.maximum(eigenvalues, MIN_EIGENVALUE)) @ eigenvectors.T
    return identity


def _compute_transform(y: ndarray, models: tuple[Noise, ...]) -> SampleTransform:
    """Return the transform without mixing, in the dtype of `y`."""
    channel_count = y.shape[-1]
    is_uniform = not any(model.gain or model.speckle for model in models)
    offset = np.zeros(channel_count if is_uniform else y.shape, y.dtype)
    std = np.empty_like(offset)
    group_size = channel_count // len(models)
    for index, model in enumerate(models):
        first_channel = index * group_size
        group = y[..., first_channel : first_channel + group_size]
        table = _TangentTable.from_model(model, group)
        for channel in range(first_channel, first_channel + group_size):
            if model.gain or model.speckle:
                nodes = table.find_nodes(_estimate_local_mean(y[..., channel], model))
                offset[..., channel] = table.offsets[nodes]
                std[..., channel] = table.stds[nodes]
            else:
                std[..., channel] = table.stds[0]
    return SampleTransform(offset, std, np.eye(channel_count))


@dataclass(frozen=True, eq=False)
class _TangentTable:
    """Tangents to the integral of 1 / std, at nodes that are denser near the minimum."""

    minimum: float
    value_range: float
    offsets: ndarray
    stds: ndarray

    @classmethod
    def from_model(cls, noise: Noise, y: ndarray) -> _TangentTable:
        minimum = float(y.min())
        value_range = float(y.max()) - minimum or abs(minimum) or 1.0
        signal_std = float(y[:: 1 + y.size // MAX_STD_SAMPLES].std(dtype=np.float64))
        min_std = max(MIN_STD_PER_SIGNAL_STD * signal_std, MIN_STD_PER_RANGE * value_range)
        values = minimum + value_range * np.linspace(0, 1, LOOKUP_TABLE_SIZE) ** 2
        variances = noise.compute_variance(values) + DARK_PHOTON_COUNT * noise.gain**2
        stds = np.maximum(np.sqrt(variances), min_std)
        offsets = np.cumsum(np.gradient(values) / stds) - values / stds
        return cls(minimum, value_range, offsets.astype(y.dtype), stds.astype(y.dtype))

    def find_nodes(self, values: ndarray) -> ndarray:
        positions = np.sqrt(np.clip((values - self.minimum) / self.value_range, 0, 1))
        return np.rint(positions * (LOOKUP_TABLE_SIZE - 1)).astype(np.uint16)


def _estimate_local_mean(y: ndarray, noise: Noise) -> ndarray:
    """Smooth one channel at each sample only as much as is needed to determine its variance."""
    coarse_mean = ndimage.gaussian_filter(y, SMOOTHING_STDS[-1])
    slope = noise.gain + 2 * noise.speckle**2 * np.maximum(coarse_mean - noise.dark, 0)
    min_variance = MIN_RELATIVE_VARIANCE * slope.max() ** 2 + np.finfo(y.dtype).tiny
    variance = np.maximum(noise.compute_variance(coarse_mean), min_variance)
    required_samples = TARGET_PHOTON_COUNT * slope**2 / variance
    pooled_samples = [max(1, (2 * std * np.pi**0.5) ** y.ndim) for std in SMOOTHING_STDS]
    level = np.interp(required_samples, pooled_samples, range(len(SMOOTHING_STDS))).astype(y.dtype)
    mean = np.zeros(y.shape, y.dtype)
    for index in range(int(level.min()), math.ceil(level.max()) + 1):
        is_coarsest = index == len(SMOOTHING_STDS) - 1
        smoothed = coarse_mean if is_coarsest else ndimage.gaussian_filter(y, SMOOTHING_STDS[index])
        mean += smoothed * np.maximum(1 - np.abs(level - index), 0)
    return mean
