"""Approximate marginal likelihoods of a stationary Gaussian process, for three kinds of data.

Except for Whittle's, they are composite likelihoods over a few blocks of measurements, so that
their cost hardly grows with the length of the series.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray
from scipy import fft

from ...core import check_deadline

Likelihood = Callable[[ndarray, float], float]
"""Maps the autocovariance at lags 0 to n and the noise variance, both relative to the process's
variance, to twice the negative log likelihood per measurement, up to a constant."""

BLOCK_STRIDES = tuple(4**exponent for exponent in range(8))
SAMPLE_BLOCK_SIZE = 48
SAMPLE_BLOCKS_PER_STRIDE = 5
PROJECTION_BLOCK_SIZE = 100
PROJECTION_BLOCKS_PER_STRIDE = 1
MAX_BAND_COUNT = 200
BORDER_DIAGONAL = 1e100
"""Large enough to keep a covariance matrix positive definite when it is bordered by the values."""


def compute_circulant_spectrum(autocovariance: ndarray) -> ndarray:
    """Return the eigenvalues of the circulant embedding, of size 2n, of lags 0 to n."""
    return fft.dct(autocovariance, 1)


def build_sample_likelihood(times: ndarray, values: ndarray) -> Likelihood:
    """Return the likelihood of `values` that are sampled at the sorted integer `times`."""
    blocks = _select_blocks(len(times), SAMPLE_BLOCK_SIZE, SAMPLE_BLOCKS_PER_STRIDE)
    lags = np.abs(times[blocks][:, :, None] - times[blocks][:, None])

    def compute_cost(autocovariance: ndarray, noise_variance: float) -> float:
        return _compute_profile_cost(autocovariance[lags], noise_variance, values[blocks])

    return compute_cost


def build_whittle_likelihood(y: ndarray, noise_spectrum: ndarray) -> Likelihood:
    """Return Whittle's likelihood of a complete series, whose DCT it treats as independent.

    The noise in `y` has variance 1 and `noise_spectrum`, which fixes the process's variance.
    """
    power = fft.dct(y, norm="ortho")[1:] ** 2

    def compute_cost(autocovariance: ndarray, noise_variance: float) -> float:
        spectrum = np.abs(compute_circulant_spectrum(autocovariance[: len(y) + 1]))
        variances = spectrum[1:-1] / noise_variance + noise_spectrum[1:]
        return float(np.mean(power / variances + np.log(variances)))

    return compute_cost


def build_projection_likelihood(
    compute_row: Callable[[int], ndarray], values: ndarray
) -> Likelihood:
    """Return the likelihood of `values` under any operator, whose rows `compute_row` returns.

    The rows' cross spectra are summed in advance over logarithmic frequency bands, in each of which
    the process's spectrum is taken as constant.
    """
    blocks = _select_blocks(len(values), PROJECTION_BLOCK_SIZE, PROJECTION_BLOCKS_PER_STRIDE)
    length = len(compute_row(0))
    edges = np.unique(np.r_[0, np.geomspace(1, length + 1, MAX_BAND_COUNT).round().astype(int)])
    lower = np.tri(blocks.shape[1], dtype=bool)  # The Cholesky factorization reads only these.
    band_grams = np.empty((len(edges) - 1, len(blocks), lower.sum()))
    for index, block in enumerate(blocks):
        check_deadline()
        spectra = fft.rfft([compute_row(row) for row in block], 2 * length) / length**0.5
        spectra[:, [0, -1]] /= 2**0.5
        for band, (low, high) in enumerate(itertools.pairwise(edges)):
            band_spectra = spectra[:, low:high]
            band_grams[band, index] = (band_spectra @ band_spectra.conj().T).real[lower]

    def compute_cost(autocovariance: ndarray, noise_variance: float) -> float:
        spectrum = compute_circulant_spectrum(autocovariance + 1)  # The 1 models an unknown mean.
        band_powers = np.add.reduceat(spectrum, edges[:-1]) / np.diff(edges)
        covariances = np.zeros((len(blocks), *lower.shape))
        lower_entries = np.tensordot(band_powers, band_grams, 1)
        for covariance, entries in zip(covariances, lower_entries, strict=True):
            covariance[lower] = entries
        return _compute_profile_cost(covariances, noise_variance, values[blocks])

    return compute_cost


def _select_blocks(count: int, block_size: int, blocks_per_stride: int) -> ndarray:
    """Return rows of indices below `count`, with increasing strides to cover long lags too."""
    block_size = min(block_size, count)
    blocks = []
    for stride in BLOCK_STRIDES:
        if stride * block_size <= count:
            last_start = count - 1 - stride * (block_size - 1)
            starts = np.linspace(0, last_start, blocks_per_stride + 2)[1:-1].astype(int)
            blocks += [start + stride * np.arange(block_size) for start in np.unique(starts)]
    return np.array(blocks)


def _compute_profile_cost(covariances: ndarray, noise_variance: float, values: ndarray) -> float:
    """Return the cost of `values`, (blocks, size), at the process variance that minimizes it.

    Each covariance is bordered by its values, so that the last row of the Cholesky factor holds
    them whitened.
    """
    block_count, size = values.shape
    bordered = np.zeros((block_count, size + 1, size + 1))
    bordered[:, :-1, :-1] = covariances
    bordered[:, -1, :-1] = values
    bordered[:, -1, -1] = BORDER_DIAGONAL
    np.einsum("bii->bi", bordered)[:] += noise_variance
    try:
        factors = np.linalg.cholesky(bordered)
    except np.linalg.LinAlgError:
        return math.inf
    log_diagonals = np.log(np.einsum("bii->bi", factors)[:, :-1])
    return math.log(np.mean(factors[:, -1, :-1] ** 2) + 1e-300) + 2 * log_diagonals.mean()
