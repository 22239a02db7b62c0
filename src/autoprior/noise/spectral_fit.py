"""Fits a block power spectrum as the sum of noise and a signal with a power-law spectrum."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy.optimize import nnls

from ..core import Noise
from .blocks import BlockSpectra


class Band(NamedTuple):
    """A frequency band, in which the signal's power is ``laplacian ** -exponent``."""

    min_laplacian: float
    exponents: tuple[float, ...]


class VarianceFit(NamedTuple):
    """Non-negative coefficients, and the mean squared log ratio of data to model."""

    coefficients: ndarray
    residual: float


WIDE_BAND = {
    1: Band(min_laplacian=0.02, exponents=(1, 1.5, 2, 3)),
    2: Band(min_laplacian=0.1, exponents=(1, 1.5, 2, 3)),
    3: Band(min_laplacian=0.1, exponents=(1, 1.5, 2, 3)),
}
"""The band that determines the correlation, by number of axes."""
HIGH_BAND = {
    1: Band(min_laplacian=0.8, exponents=(1, 2, 4)),
    2: Band(min_laplacian=0.3, exponents=(2, 3)),
    3: Band(min_laplacian=0.3, exponents=(2, 3)),
}
"""The band that determines the variance, by number of axes."""
FLAT_FRACTION = {1: 0.7, 2: 0.15, 3: 0.15}
"""The fraction of blocks that is assumed to be flat, by number of axes."""
LARGER_FRACTIONS = (1.0, 0.6)
"""Fractions of blocks that `estimate_variance` tries before `FLAT_FRACTION`."""
MIN_EXPLAINED_POWER = 0.85
"""Blocks count as pure noise if the noise explains this fraction of their power."""
TEXTURE_MIN_CORRELATION = 0.3
TEXTURE_MAX_WHITE_FRACTION = 0.7
"""With `TEXTURE_MIN_CORRELATION`, the range in which texture could be mistaken for noise."""
FLATTEST_FRACTION = 0.02
MAX_RATIO_TO_FLATTEST = 1.2
"""In that range, the variance is at most this multiple of that in the flattest blocks."""
CORRELATION_GRID = np.arange(0.1, 0.92, 0.05).round(2).tolist()
CORRELATION_REFINEMENTS = (-0.075, -0.025, 0, 0.025)
ANISOTROPIC_AXES = {1: (), 2: ((1,), (0,)), 3: ((1, 2), (2,), (1,))}
"""The subsets of axes along which noise may be correlated, as in a line scan or a stack."""
MIN_RESIDUAL_RATIO = 2
MIN_RESIDUAL_REDUCTION = 0.002
"""With `MIN_RESIDUAL_RATIO`, how much better correlated noise must fit than white noise."""
REWEIGHTING_ITERATIONS = 4
MIN_MODEL_RATIO = 1e-6
"""Lower bound on a fitted variance, relative to the observed one."""
TINY = 1e-300


def fit_variances(design: ndarray, variances: ndarray, floor: float = 0) -> VarianceFit:
    """Fit ``design @ coefficients = variances`` with relative errors, by reweighted NNLS.

    `floor` is added to the model and the data in the weights and the residual.
    """
    model = variances + floor
    for _ in range(REWEIGHTING_ITERATIONS):
        weighted = design / model[:, None]
        column_norms = np.linalg.norm(weighted, axis=0) + TINY
        coefficients = nnls(weighted / column_norms, variances / model)[0] / column_norms
        model = np.maximum(design @ coefficients, MIN_MODEL_RATIO * variances) + floor
    return VarianceFit(coefficients, float(np.mean(np.log((variances + floor) / model) ** 2)))


def estimate_variance(blocks: BlockSpectra, model: Noise) -> float:
    """Estimate the variance of noise that has the correlation of `model`.

    It uses the largest fraction of blocks that is pure noise. The flattest blocks alone would
    underestimate heavy-tailed noise, such as that of low photon counts.
    """
    band = WIDE_BAND[1] if blocks.ndim == 1 and model.correlation else HIGH_BAND[blocks.ndim]
    in_band = blocks.select_band(band.min_laplacian)
    unit_power = model.compute_spectrum(blocks.shape).ravel()[in_band].sum()
    flat_fraction = FLAT_FRACTION[blocks.ndim]
    for fraction in (*LARGER_FRACTIONS, flat_fraction):
        power = blocks.compute_power(max(fraction, flat_fraction))
        variance = float(_fit_spectrum(blocks, power, [model], band).coefficients[0])
        if variance * unit_power >= MIN_EXPLAINED_POWER * power[in_band].sum():
            break
    is_correlated = max(model.correlation, default=0) > TEXTURE_MIN_CORRELATION
    if is_correlated and model.white < TEXTURE_MAX_WHITE_FRACTION:
        # Texture has a similar spectrum, but is much weaker in the flattest blocks.
        power = blocks.compute_power(FLATTEST_FRACTION)
        flattest_variance = float(_fit_spectrum(blocks, power, [model], band).coefficients[0])
        variance = min(variance, MAX_RATIO_TO_FLATTEST * flattest_variance)
    return variance


def estimate_correlation(blocks: BlockSpectra) -> Noise:
    """Return a model with only `correlation` and `white` set; white unless that fits far worse."""
    power = blocks.compute_power(FLAT_FRACTION[blocks.ndim])
    band = WIDE_BAND[blocks.ndim]

    def fit_mixture(correlation: tuple[float, ...]) -> VarianceFit:
        return _fit_spectrum(blocks, power, [Noise(), Noise(correlation=correlation)], band)

    best = min(_list_correlations(blocks.ndim), key=lambda option: fit_mixture(option).residual)
    refinements = [
        [round(max(value + change, 0.0), 3) for change in CORRELATION_REFINEMENTS] for value in best
    ]
    best = min(itertools.product(*refinements), key=lambda option: fit_mixture(option).residual)

    mixture = fit_mixture(best)
    white_residual = _fit_spectrum(blocks, power, [Noise()], band).residual
    if white_residual < MIN_RESIDUAL_RATIO * mixture.residual + MIN_RESIDUAL_REDUCTION:
        return Noise()
    white, correlated = mixture.coefficients
    return Noise(correlation=best, white=float(white / (white + correlated + TINY)))


def _list_correlations(ndim: int) -> list[tuple[float, ...]]:
    """Return the coarse search grid: isotropic correlations, then anisotropic ones."""
    isotropic = [(value,) * ndim for value in CORRELATION_GRID]
    anisotropic = [
        tuple(value if axis in axes else 0.0 for axis in range(ndim))
        for value in CORRELATION_GRID[::2]
        for axes in ANISOTROPIC_AXES[ndim]
    ]
    return isotropic + anisotropic


def _fit_spectrum(
    blocks: BlockSpectra, power: ndarray, models: Sequence[Noise], band: Band
) -> VarianceFit:
    """Fit one variance for each of `models`, jointly with the best power-law signal."""
    in_band = blocks.select_band(band.min_laplacian)
    if in_band.sum() < 3 or not power[in_band].all():
        return VarianceFit(np.zeros(len(models)), 0.0)
    spectra = [model.compute_spectrum(blocks.shape).ravel()[in_band] for model in models]
    laplacian = blocks.laplacian[in_band]
    designs = (np.stack([*spectra, laplacian**-exponent], 1) for exponent in band.exponents)
    fits = (fit_variances(design, power[in_band]) for design in designs)
    best = min(fits, key=lambda fit: fit.residual)
    return VarianceFit(best.coefficients[:-1], best.residual)
