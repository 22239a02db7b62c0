"""Selects the noise model of an image among competing hypotheses.

Independent noise is the default, since its measurement is the least affected by texture. The
hypotheses that would remove more, correlated and processed noise, must pass tests that texture and
point sources fail.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy import ndimage

from ..core import Check, Noise
from ..numerics.dct import apply_dct_filter
from .blocks import BlockSpectra, is_clipped_below
from .description import NoiseHypothesis
from .estimation import fit_signal_dependence
from .processed import compute_standardized_moment, detect_processed_noise
from .spectral_fit import TINY, estimate_correlation, estimate_variance
from .stabilization import compute_channel_variances, estimate_mixing
from .subspace import MIN_USABLE_FRACTION, measure_white_variances
from .variance_function import (
    VarianceBins,
    complete_noise_model,
    scale_noise,
    select_variance_function,
)

CHANNEL_PENALTY = 6.0
"""The loss that a separate model for each channel must save, per added channel."""
MAX_POOLED_STD_RATIO = 1.12
"""Channels also get their own models if their levels differ from the pooled one by this factor."""
MIN_CORRELATED_STD_RATIO = 1.08
"""Correlated noise is considered if its level is this multiple of the independent noise's."""
TEST_DILATION = 2
SIMULATION_SHAPE = (96, 96)
MAX_SIMULATED_RATIO = 1.1
"""The level of correlated noise is reduced until its simulation measures at most this multiple of
what the image does."""
MAX_SKEWNESS = 0.45
"""Of the fine detail in flat regions. Noise is symmetric, while spots and lines are one-sided."""
FLAT_FRACTION = 0.35
FLATNESS_WINDOW = 5
DETAIL_STD = 0.7
LEVEL_SMOOTHING_STD = 1.5
"""The Gaussian filters, in pixels, that separate the fine detail and give the local level."""
MIN_RELATIVE_VARIANCE = 0.01
MIN_FLAT_ENERGY_RATIO = 0.4
"""The detail in flat regions, relative to that in a simulation of the noise."""
MAX_DEPENDENT_FRACTION = 0.2
MIN_SPOT_SKEWNESS = 2.0
"""In an image this skewed, correlated noise that grows with brightness and exceeds
`MAX_DEPENDENT_FRACTION` of the image's variance is a field of point sources."""
MAX_WHITE_FRACTION = 0.06
WEAK_CORRELATION = 0.5
"""Noise that is more strongly correlated has at most `MAX_WHITE_FRACTION` of independent noise. A
texture under white noise has the spectrum of such a mixture."""
MIN_WHITE_EIGENVALUE_RATIO = 20.0
MIN_CORRELATED_EIGENVALUE_RATIO = 4.0
"""The ratios from which noise is decorrelated between channels. Texture can fake smaller ones."""
MAX_CLEAN_STD_FRACTION = 0.0015
"""Noise below this fraction of the image's range, about that of rounding to 8 bits, is none."""
RANGE_QUANTILES = (0.02, 0.98)
MIN_SPECKLE_FRACTION = 0.5
"""Noise is called speckle if the quadratic term is this fraction of its variance."""


@dataclass(frozen=True, eq=False)
class NoiseSelection:
    """The selected noise model of an image.

    Attributes
    ----------
    models : tuple of Noise
        One for all channels, or one for each.
    mixing : ndarray of shape (channels, channels)
        The square root of the stabilized noise's covariance between channels.
    is_processed : bool
        Whether `models` only bound noise that a camera or a compression has shaped.
    checks : tuple of Check
        The tests of hypotheses that would have removed more than independent noise.
    """

    models: tuple[Noise, ...]
    mixing: ndarray
    is_processed: bool = False
    checks: tuple[Check, ...] = ()

    def classify_model(self, model: Noise, values: ndarray) -> NoiseHypothesis:
        """Return the family of `model`, which describes the samples `values`."""
        variance = model.compute_variance(values).mean()
        if variance <= (MAX_CLEAN_STD_FRACTION * np.ptp(np.quantile(values, RANGE_QUANTILES))) ** 2:
            return NoiseHypothesis.NONE
        if self.is_processed:
            return NoiseHypothesis.PROCESSED
        if any(model.correlation):
            return NoiseHypothesis.CORRELATED
        speckle = Noise(speckle=model.speckle, dark=model.dark)
        if speckle.compute_variance(values).mean() > MIN_SPECKLE_FRACTION * variance:
            return NoiseHypothesis.SPECKLE
        if model.gain or model.speckle:
            return NoiseHypothesis.POISSON_GAUSSIAN
        return NoiseHypothesis.WHITE


def select_noise_model(image: ndarray, stated: Noise | None = None) -> NoiseSelection:
    """Return the noise model of an image that is free of impulses and stripes.

    Parameters
    ----------
    image : ndarray of shape (height, width, channels)
        In float64, with at least 24 pixels a side.
    stated : Noise, optional
        What the user knows of the model.
    """
    identity = np.eye(image.shape[-1])
    if stated is not None and not stated.is_partial:
        return NoiseSelection((stated,), identity)
    white_models = _fit_white_models(image, stated)
    white_stds = _compute_rms_stds(white_models, image)
    checks: tuple[Check, ...] = ()
    if stated is None and (processed := detect_processed_noise(image, white_stds)):
        checks = (processed.check,)
        if processed.check.passed:
            models: tuple[Noise, ...] = (Noise(processed.std),)
            return NoiseSelection(models, identity, is_processed=True, checks=checks)
    elif models := _fit_correlated_models(image, white_stds):
        checks = (_check_correlated_models(image, models),)
        if checks[0].passed:
            if stated is not None:
                groups = np.split(image, len(models), -1)
                pairs = zip(models, groups, strict=True)
                models = tuple(complete_noise_model(stated, *pair) for pair in pairs)
            mixing = estimate_mixing(image, models, MIN_CORRELATED_EIGENVALUE_RATIO)
            return NoiseSelection(models, mixing, checks=checks)
    mixing = estimate_mixing(image, white_models, MIN_WHITE_EIGENVALUE_RATIO)
    return NoiseSelection(white_models, mixing, checks=checks)


def _compute_rms_stds(models: tuple[Noise, ...], image: ndarray) -> ndarray:
    """Return the root mean variance of the noise in each channel."""
    return np.sqrt(compute_channel_variances(models, image).mean((0, 1)))


def _measure_channels(image: ndarray, dilation: int = 1) -> list[VarianceBins]:
    channel_bins = []
    for plane in np.moveaxis(image, -1, 0):
        is_clipped = plane == plane.max()
        if is_clipped_below(plane):
            is_clipped |= plane == plane.min()
        channel_bins.append(measure_white_variances(plane, is_clipped, dilation))
    return channel_bins


def _fit_white_models(image: ndarray, stated: Noise | None) -> tuple[Noise, ...]:
    """Return one model of independent noise if it explains all channels, or else one for each."""
    channel_bins = _measure_channels(image)
    fits = [select_variance_function(bins, stated) for bins in channel_bins]
    models = tuple(fit.noise for fit in fits)
    if len(fits) == 1:
        return models
    pooled = select_variance_function(VarianceBins.concatenate(channel_bins), stated)
    separate_loss = sum(fit.loss for fit in fits) + CHANNEL_PENALTY * (len(fits) - 1)
    # The flat regions decide, since the models extrapolate differently to bright outliers.
    medians = np.median(image, (0, 1), keepdims=True)
    stds = np.stack([_compute_rms_stds(each, medians) for each in (models, (pooled.noise,))])
    is_similar = (stds.max(0) <= MAX_POOLED_STD_RATIO * stds.min(0)).all()
    return (pooled.noise,) if pooled.loss <= separate_loss and is_similar else models


def _fit_correlated_models(image: ndarray, white_stds: ndarray) -> tuple[Noise, ...]:
    """Return a model for each channel, or none if independent noise explains as much."""
    units = white_stds + MAX_CLEAN_STD_FRACTION * image.std((0, 1))
    if not np.ptp(image, (0, 1)).all():  # A constant channel has no spectrum to fit.
        return ()
    correlation = estimate_correlation(BlockSpectra.from_signal(image / units))
    if not correlation.correlation:
        return ()
    models = []
    for group in np.split(image, image.shape[-1], -1):
        blocks = BlockSpectra.from_signal(group)
        std = estimate_variance(blocks, correlation) ** 0.5
        models.append(fit_signal_dependence(blocks, correlation, std))
    capped = _cap_by_simulation(image, tuple(models))
    ratios = _compute_rms_stds(capped, image) / units
    return capped if np.median(ratios) > MIN_CORRELATED_STD_RATIO else ()


def _cap_by_simulation(image: ndarray, models: tuple[Noise, ...]) -> tuple[Noise, ...]:
    """Lower each model until the image shows as much noise as its simulation, on a coarser grid.

    The signal can only add to that measurement, so a model that predicts more is too strong.
    """
    (simulated_bins,) = _measure_channels(_simulate_noise(models[0]), TEST_DILATION)
    visible_fraction = np.median(simulated_bins.variances) ** 0.5
    measured = tuple(
        select_variance_function(bins).noise for bins in _measure_channels(image, TEST_DILATION)
    )
    predicted_stds = visible_fraction * _compute_rms_stds(models, image) + TINY
    factors = MAX_SIMULATED_RATIO * _compute_rms_stds(measured, image) / predicted_stds
    return tuple(map(scale_noise, models, np.minimum(factors, 1).tolist(), strict=True))


def _check_correlated_models(image: ndarray, models: tuple[Noise, ...]) -> Check:
    """Test whether what `models` call noise is stationary, symmetric and of one spectrum."""
    name = "correlated noise"
    if models[0].white > MAX_WHITE_FRACTION and max(models[0].correlation) > WEAK_CORRELATION:
        detail = "Smooth variation above a floor of independent noise is kept as texture."
        return Check(name, passed=False, detail=detail)

    variances = compute_channel_variances(models, _smooth_image(image, LEVEL_SMOOTHING_STD))
    is_dependent = any(model.gain or model.speckle for model in models)
    mean_variance = compute_channel_variances(models, image).mean()
    is_dominant = mean_variance > MAX_DEPENDENT_FRACTION * image.var((0, 1)).mean()
    if is_dependent and is_dominant and compute_standardized_moment(image, 3) > MIN_SPOT_SKEWNESS:
        detail = "It would be as strong as the bright spots that it follows, so these are kept."
        return Check(name, passed=False, detail=detail)

    stds = np.sqrt(np.maximum(variances, MIN_RELATIVE_VARIANCE * variances.mean((0, 1)) + TINY))
    details, energies = _compute_details(image, stds)
    _, simulated_energies = _compute_details(_simulate_noise(models[0]), np.ones(1))
    flat_energy = np.quantile(energies, FLAT_FRACTION)
    energy_ratio = flat_energy / np.quantile(simulated_energies, FLAT_FRACTION)
    if energy_ratio < MIN_FLAT_ENERGY_RATIO:
        detail = (
            f"Flat regions hold only {energy_ratio:.0%} of its power, so it is kept as texture."
        )
        return Check(name, passed=False, detail=detail)

    skewness = compute_standardized_moment(details[energies <= flat_energy], 3)
    detail = f"Its skewness is {skewness:.2f}; beyond {MAX_SKEWNESS} it is kept as spots or lines."
    return Check(name, passed=abs(skewness) <= MAX_SKEWNESS, detail=detail)


def _simulate_noise(model: Noise) -> ndarray:
    """Return one channel of noise with variance 1 and the correlation of `model`."""
    draw = np.random.default_rng(0).standard_normal((*SIMULATION_SHAPE, 1))
    return apply_dct_filter(draw, model.compute_spectrum(SIMULATION_SHAPE) ** 0.5)


def _smooth_image(image: ndarray, std: float) -> ndarray:
    return ndimage.gaussian_filter(image, std, axes=(0, 1))


def _compute_details(image: ndarray, stds: ndarray) -> tuple[ndarray, ndarray]:
    """Return the fine detail over `stds` and its local mean square, flat, away from clipping."""
    details = (image - _smooth_image(image, DETAIL_STD)) / stds
    energies = ndimage.uniform_filter(details**2, FLATNESS_WINDOW, axes=(0, 1))
    is_extreme = (image == image.min()) | (image == image.max())
    is_usable = ~ndimage.maximum_filter(is_extreme, FLATNESS_WINDOW, axes=(0, 1))
    if is_usable.mean() < MIN_USABLE_FRACTION:
        return details.ravel(), energies.ravel()
    return details[is_usable], energies[is_usable]
