"""Estimates a noise model from one signal: its level, signal dependence and correlation."""

import math
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..core import Noise
from .blocks import MIN_BLOCK_COUNT, BlockSpectra
from .spectral_fit import FLAT_FRACTION, estimate_correlation, estimate_variance, fit_variances

MAX_SERIES_CORRELATION = 0.85
MAX_CORRELATED_STD_RATIO = 0.4
"""In a series, correlated noise above this fraction of the signal's std is taken to be signal."""
DIFFERENCE_ORDER = 4
NORMAL_MEDIAN_ABSOLUTE = 0.6745
"""The median absolute value of a standard normal variable."""
MIN_DIFFERENCE_STD_RATIO = 0.65
"""A short series' noise is at least this fraction of its finite-difference estimate. Removing
that much costs little even if it is all signal."""
SHORT_SERIES_LENGTH = 800
"""Beyond this length, that lower bound decays with the square root of the length."""
INTENSITY_BIN_COUNT = 5
INTENSITY_RANGE_QUANTILES = (0.005, 0.995)
INTENSITY_EDGE_QUANTILES = np.linspace(0.1, 0.9, INTENSITY_BIN_COUNT)
MAX_BIN_SIZE_DIVISOR = 200
"""An intensity bin is used only if it holds at least 1 in this many blocks."""
MIN_USED_BINS = 4
MIN_INTENSITY_RANGE = 0.7
"""The range of intensities needed to fit a signal dependence, in noise stds."""
VARIANCE_FLOOR_FRACTION = 0.1
"""Added to each bin's variance in the fit's weights, as a fraction of their median."""
MIN_VARIANCE_RATIO = 1.6
"""Texture alone can make the variance of the brightest bin seem this many times the darkest's."""
MAX_UNEXPLAINED_FRACTION = 0.25
"""The fit's residual, as a fraction of the variance of the bins' log variances."""
MIN_DARK_VARIANCE_RATIO = 0.25
"""Lower bound on the constant term, relative to the smallest variance of a bin."""
COVARIANCE_QUANTILE = 0.6
"""Frequencies above this quantile of noise-to-signal ratio estimate the channel covariance."""


def estimate_noise(y: ndarray) -> Noise:
    """Estimate one noise model for all channels of a signal.

    Parameters
    ----------
    y : ndarray of shape (*shape, channels)
        A noisy signal with 1 to 3 axes and no missing samples.

    Returns
    -------
    Noise
        In the units of `y`.
    """
    blocks = BlockSpectra.from_signal(y)
    model = estimate_correlation(blocks)
    std = estimate_variance(blocks, model) ** 0.5
    if blocks.ndim == 1 and _resembles_oscillation(y, model, std):
        model = Noise()
        std = estimate_variance(blocks, model) ** 0.5
    if blocks.ndim == 1 and not model.correlation:
        # A short noisy series can be fitted as a noiseless random walk.
        length_factor = min(1, SHORT_SERIES_LENGTH / len(y)) ** 0.5
        std = max(std, MIN_DIFFERENCE_STD_RATIO * length_factor * _estimate_difference_std(y))
    return fit_signal_dependence(blocks, model, std)


def estimate_variance_from_residuals(held_out: float, fitted: float) -> float:
    """Estimate the noise variance from a linear smoother's holdout and training errors.

    It is the geometric mean of the two mean squared errors.
    """
    return float(held_out * fitted) ** 0.5


def estimate_channel_covariance(y: ndarray, model: Noise) -> ndarray:
    """Return the noise's covariance, (channels, channels), scaled to a mean variance of 1."""
    blocks = BlockSpectra.from_signal(y)
    noise_to_signal = model.compute_spectrum(blocks.shape).ravel() * blocks.laplacian**2
    is_noise = noise_to_signal >= np.quantile(noise_to_signal, COVARIANCE_QUANTILE)
    coefficients = blocks.select_flattest(FLAT_FRACTION[blocks.ndim])[..., is_noise]
    covariance = np.einsum("bcf,bdf->cd", coefficients, coefficients)
    mean_variance = np.diag(covariance).mean()
    return covariance / mean_variance if mean_variance else np.eye(y.shape[-1])


def _resembles_oscillation(y: ndarray, model: Noise, std: float) -> bool:
    """Test whether a series' correlated noise is more likely signal, such as a heartbeat."""
    if not model.correlation:
        return False
    return model.correlation[0] > MAX_SERIES_CORRELATION or std > MAX_CORRELATED_STD_RATIO * y.std()


def _estimate_difference_std(y: ndarray) -> float:
    """Estimate the std of white noise from the median finite difference, which ignores steps."""
    if len(y) <= DIFFERENCE_ORDER:
        return 0.0
    median = float(np.median(np.abs(np.diff(y, DIFFERENCE_ORDER, axis=0))))
    variance_gain = math.comb(2 * DIFFERENCE_ORDER, DIFFERENCE_ORDER)
    return median / NORMAL_MEDIAN_ABSOLUTE / variance_gain**0.5


def fit_signal_dependence(blocks: BlockSpectra, model: Noise, std: float) -> Noise:
    """Return noise with the correlation of `model`, whose variance is a quadratic in intensity.

    Unless the variance clearly increases, it is uniform with standard deviation `std`.
    """
    return (_fit_quadratic_variance(blocks, model, std) if std else None) or model.make_uniform(std)


def _fit_quadratic_variance(blocks: BlockSpectra, model: Noise, std: float) -> Noise | None:
    coefficients = blocks.coefficients.reshape(-1, 1, len(blocks.laplacian))
    intensities = coefficients[:, 0, 0] / math.prod(blocks.shape) ** 0.5
    bins = _bin_by_intensity(intensities)
    levels = np.array([np.median(intensities[in_bin]) for in_bin in bins])
    if len(levels) < MIN_USED_BINS or np.ptp(levels) < MIN_INTENSITY_RANGE * std:
        return None
    binned_blocks = (BlockSpectra(coefficients[in_bin], blocks.shape) for in_bin in bins)
    variances = np.array([estimate_variance(binned, model) for binned in binned_blocks])
    if not np.median(variances):
        return None

    level_range = float(np.ptp(levels))
    floor = VARIANCE_FLOOR_FRACTION * float(np.median(variances))
    design = np.vander((levels - levels[0]) / level_range, 3, increasing=True)
    fit = fit_variances(design, variances, floor)
    constant, linear, quadratic = fit.coefficients.tolist()
    if fit.coefficients.sum() < MIN_VARIANCE_RATIO * constant:
        return None
    if fit.residual > MAX_UNEXPLAINED_FRACTION * np.log(variances + floor).var():
        return None
    return replace(
        model,
        std=float(max(constant, MIN_DARK_VARIANCE_RATIO * variances.min())) ** 0.5,
        gain=linear / level_range,
        speckle=quadratic**0.5 / level_range,
        dark=float(levels[0]),
    )


def _bin_by_intensity(intensities: ndarray) -> list[ndarray]:
    """Return a boolean mask over the blocks for each bin that is large enough, darkest first."""
    # Evenly spaced edges give a small bright region its own bins; quantile edges split the rest.
    darkest, brightest = np.quantile(intensities, INTENSITY_RANGE_QUANTILES)
    even_edges = np.linspace(darkest, brightest, INTENSITY_BIN_COUNT + 1)
    edges = np.sort([*even_edges, *np.quantile(intensities, INTENSITY_EDGE_QUANTILES)])
    labels = np.searchsorted(edges, intensities)
    min_size = max(MIN_BLOCK_COUNT / 2, len(intensities) / MAX_BIN_SIZE_DIVISOR)
    bins = (labels == label for label in np.unique(labels))
    return [in_bin for in_bin in bins if in_bin.sum() >= min_size]
