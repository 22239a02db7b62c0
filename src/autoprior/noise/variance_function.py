"""Selects how the noise variance depends on the signal: not at all, linearly or quadratically."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from scipy.optimize import nnls
from scipy.special import exprel, huber

from ..core import Noise
from .spectral_fit import TINY

QUANTILE_EDGES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.985)
RANGE_QUANTILES = (0.002, 0.998)
EVEN_BIN_COUNT = 5
"""Evenly spaced edges give a small bright region its own bins; quantile edges split the rest."""
MODEL_ERROR = 0.12
"""The relative error of a bin's variance that no number of samples removes."""
EXCESS_LIMIT = 1.5
DEFICIT_LIMIT = 3.0
"""The residuals, in standard errors, beyond which a bin's loss grows only linearly. Texture can
raise a bin's variance but not lower it, so an excess is weaker evidence than a deficit."""
ROBUST_ITERATIONS = 8
MIN_BIN_COUNT = 3
DARK_QUANTILES = (0.0, 0.2, 0.4)
DARK_PENALTY = 5.0
"""The bins that are tried as the dark level, and the loss that any but the first must save."""
LINEAR_PENALTY = 10.0
QUADRATIC_PENALTY = 12.0
"""The loss that each further term must save. Texture also tends to grow with brightness."""
VARIANCE_FLOOR_FRACTION = 0.03
"""Added to each variance in the fit, as a fraction of their median."""


@dataclass(frozen=True, eq=False)
class VarianceBins:
    """Measured noise variances at several signal levels. Each array has shape (bins,).

    Attributes
    ----------
    levels, spreads : ndarray
        The mean and the variance of the signal in each bin.
    variances : ndarray
        The noise variance in each bin.
    relative_errors : ndarray
        The standard error of the logarithm of `variances`.
    excess_errors : ndarray
        A further error of that logarithm, due to texture, which can only have raised it.
    """

    levels: ndarray
    spreads: ndarray
    variances: ndarray
    relative_errors: ndarray
    excess_errors: ndarray

    @classmethod
    def concatenate(cls, parts: list[VarianceBins]) -> VarianceBins:
        """Pool the bins of several channels."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


@dataclass(frozen=True)
class VarianceFunction:
    """A fitted model, and its loss: about a chi-square statistic, plus a penalty for each term."""

    noise: Noise
    loss: float


def split_by_level(levels: ndarray, min_count: int) -> list[ndarray]:
    """Return the indices of `levels` in each bin of at least `min_count`, darkest first."""
    order = np.argsort(levels, kind="stable")
    darkest, brightest = np.quantile(levels, RANGE_QUANTILES)
    even_edges = np.linspace(darkest, brightest, EVEN_BIN_COUNT + 1)[1:-1]
    edges = np.sort([*even_edges, *np.quantile(levels, QUANTILE_EDGES)])
    starts = [0]
    for start in np.searchsorted(levels[order], edges).tolist():
        if start - starts[-1] >= min_count and len(levels) - start >= min_count:
            starts.append(start)
    return np.split(order, starts[1:])


def select_variance_function(bins: VarianceBins, stated: Noise | None = None) -> VarianceFunction:
    """Fit constant, Poisson-Gaussian and speckle variances, and return the one of least loss.

    Parameters
    ----------
    bins : VarianceBins
    stated : Noise, optional
        A partial model, whose nonzero fields are kept.
    """
    if not bins.variances.any():
        return VarianceFunction(replace(stated or Noise(), is_partial=False), 0.0)
    if stated is not None:
        return _complete_stated_model(bins, stated)
    levels = np.sort(bins.levels).tolist()
    # Noise scatters the measured levels below the true dark level, where the variance is constant.
    dark_levels = sorted({levels[int(quantile * len(levels))] for quantile in DARK_QUANTILES})
    hypotheses = [(1, 0.0, 0.0)]
    if len(levels) >= MIN_BIN_COUNT or not bins.variances.all():
        for rank, dark in enumerate(dark_levels):
            penalty = LINEAR_PENALTY + (DARK_PENALTY if rank else 0)
            hypotheses += [(2, dark, penalty), (3, dark, penalty + QUADRATIC_PENALTY)]
    fits = []
    for term_count, dark, penalty in hypotheses:
        coefficients, loss = _fit_robustly(_build_design(bins, dark)[:, :term_count], bins)
        constant, gain, quadratic = np.pad(coefficients, (0, 3 - term_count)).tolist()
        noise = Noise(constant**0.5, gain, quadratic**0.5, dark)
        fits.append(VarianceFunction(noise, loss + penalty))
    return min(fits, key=lambda fit: fit.loss)


def complete_noise_model(stated: Noise, estimated: Noise, y: ndarray) -> Noise:
    """Return the partial model `stated`, completed to match `estimated` at the levels of `y`."""
    levels = np.quantile(y, QUANTILE_EDGES).astype(float)
    zeros = np.zeros(len(levels))
    bins = VarianceBins(levels, zeros, estimated.compute_variance(levels), zeros, zeros)
    noise = select_variance_function(bins, stated).noise
    if stated.correlation:
        return noise
    return replace(noise, correlation=estimated.correlation, white=estimated.white)


def scale_noise(noise: Noise, factor: float) -> Noise:
    """Return `noise` with its standard deviation multiplied by `factor` at every level."""
    return replace(
        noise, std=factor * noise.std, gain=factor**2 * noise.gain, speckle=factor * noise.speckle
    )


def _build_design(bins: VarianceBins, dark: float) -> ndarray:
    """Return the constant, linear and quadratic term of each bin, as (bins, 3)."""
    above_dark = np.maximum(bins.levels - dark, 0)
    return np.stack([np.ones(len(above_dark)), above_dark, above_dark**2 + bins.spreads], 1)


def _complete_stated_model(bins: VarianceBins, stated: Noise) -> VarianceFunction:
    """Estimate `std` and `gain` where they are zero, and `dark` if the data require one."""
    noise = replace(stated, is_partial=False)
    if not stated.dark and stated.gain:
        # An unstated offset shows as less variance than the gain implies at zero.
        intercept = np.median(bins.levels - (bins.variances - stated.std**2) / stated.gain)
        noise = replace(noise, dark=max(float(intercept), 0.0))
    is_free = np.array([not stated.std, not stated.gain, False])
    if not is_free.any():
        return VarianceFunction(noise, 0.0)
    design = _build_design(bins, noise.dark)
    coefficients = np.array([noise.std**2, noise.gain, noise.speckle**2])
    coefficients[is_free], loss = _fit_robustly(design[:, is_free], bins, design @ coefficients)
    constant, gain, _ = coefficients.tolist()
    return VarianceFunction(replace(noise, std=constant**0.5, gain=gain), loss)


def _fit_robustly(
    design: ndarray, bins: VarianceBins, known: ndarray | float = 0.0
) -> tuple[ndarray, float]:
    """Fit ``known + design @ coefficients`` to the variances, with an asymmetric Huber loss."""
    floor = VARIANCE_FLOOR_FRACTION * np.median(bins.variances[bins.variances > 0])
    observed = bins.variances + floor
    deficit_errors = np.hypot(bins.relative_errors, MODEL_ERROR)
    excess_errors = np.hypot(deficit_errors, bins.excess_errors)
    errors = excess_errors
    model = observed
    weights = np.ones(len(observed))
    for _ in range(ROBUST_ITERATIONS):
        # Dividing by the logarithmic mean turns a difference into a log ratio.
        log_ratios = np.log(observed / model)
        row_scales = weights**0.5 / (errors * model * exprel(log_ratios))
        weighted = design * row_scales[:, None]
        norms = np.linalg.norm(weighted, axis=0) + TINY
        coefficients = nnls(weighted / norms, (bins.variances - known) * row_scales)[0] / norms
        model = known + design @ coefficients + floor
        errors = np.where(observed > model, excess_errors, (errors + deficit_errors) / 2)
        residuals = np.log(observed / model) / errors
        limits = np.where(residuals > 0, EXCESS_LIMIT, DEFICIT_LIMIT)
        weights = limits / np.maximum(np.abs(residuals), limits)
    return coefficients, float(2 * huber(limits, residuals).sum())
