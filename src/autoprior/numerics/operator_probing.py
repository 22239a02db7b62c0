"""Randomized estimates for a linear map that is known only through its products.

The probes have a fixed seed, so each estimate is reproducible.
"""

from collections.abc import Callable

import numpy as np
from numpy import ndarray
from scipy import ndimage
from scipy.fft import dctn, idctn

type LinearMap = Callable[[ndarray], ndarray]

POWER_ITERATIONS = 20
NORM_MARGIN = 1.05
"""Power iteration converges from below, so its result is multiplied by this factor."""
SPECTRUM_PROBE_COUNT = 8
SMOOTHING_WIDTH = {1: 7, 2: 3, 3: 3}
"""Width of the moving average over an estimated spectrum, by number of axes."""
PEAK_RATIO = 3
"""A frequency is a peak of an estimated spectrum if it exceeds the mean by this factor."""


def draw_signs(rng: np.random.Generator, shape: tuple[int, ...]) -> ndarray:
    """Draw a Rademacher array: independent values of -1.0 or 1.0."""
    return rng.choice([-1.0, 1.0], shape)


def estimate_spectral_norm(apply_gram: LinearMap, signal_shape: tuple[int, ...]) -> float:
    """Estimate the largest singular value of A from above, by power iteration on A'A."""
    x = np.random.default_rng(0).standard_normal(signal_shape) + 1
    for _ in range(POWER_ITERATIONS):
        x = apply_gram(x / np.linalg.norm(x))
    return NORM_MARGIN * float(np.linalg.norm(x)) ** 0.5


def estimate_dct_diagonal(apply_gram: LinearMap, signal_shape: tuple[int, ...]) -> ndarray:
    """Estimate the diagonal of A'A in the DCT basis from one probe, averaged over channels.

    The estimate is exact if A'A is diagonal in that basis.
    """
    axes = range(len(signal_shape) - 1)
    signs = draw_signs(np.random.default_rng(0), signal_shape)
    product = apply_gram(idctn(signs, axes=axes, norm="ortho"))
    return (dctn(product, axes=axes, norm="ortho") * signs).mean(-1)


def estimate_peak_response(adjoint: LinearMap, output_shape: tuple[int, ...]) -> ndarray:
    """Estimate the peaks of the diagonal of A'A in the DCT basis; other entries get the mean.

    The diagonal is the power spectrum of back-projected white noise. Its small entries are not
    kept, because a preconditioner that inverted them would amplify errors.
    """
    rng = np.random.default_rng(0)
    probes = (adjoint(draw_signs(rng, output_shape)) for _ in range(SPECTRUM_PROBE_COUNT))
    spectra = (np.mean(dctn(x, axes=range(x.ndim - 1), norm="ortho") ** 2, -1) for x in probes)
    power = np.asarray(sum(spectra)) / SPECTRUM_PROBE_COUNT
    power = ndimage.uniform_filter(power, SMOOTHING_WIDTH[power.ndim])
    return np.where(power > PEAK_RATIO * power.mean(), power / PEAK_RATIO, power.mean())
