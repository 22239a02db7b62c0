"""Checks that what denoising removed looks like the noise, and puts back what does not."""

import numpy as np
from numpy import ndarray
from scipy import ndimage

from ..core import Check, Noise
from ..numerics.channels import repeat_along_rows
from .description import NoiseHypothesis
from .image_analysis import ImageAnalysis
from .spectral_fit import TINY
from .stabilization import DARK_PHOTON_COUNT, compute_channel_variances

MAX_RESIDUAL_STDS = 5.0
"""No pixel changes by more noise stds, so a point source or a line cannot vanish or invert."""
MAX_PROCESSED_RESIDUAL_STDS = 8.0
LOCAL_WINDOW = 9
MAX_LOCAL_POWER = {NoiseHypothesis.CORRELATED: 2.5, NoiseHypothesis.PROCESSED: 4.0}
"""The residual's mean square in a window of `LOCAL_WINDOW` pixels a side, relative to the noise's.
It is limited under the hypotheses that can mistake texture for noise."""
MAX_MEAN_POWER = 1.2
"""The same over a whole channel."""
MAX_LIMITED_FRACTION = 0.001
"""The check of outliers fails if more pixels than this were limited."""
CHUNK_VALUES = 2**19


def limit_residual(x: ndarray, analysis: ImageAnalysis) -> tuple[Check, ...]:
    """Move the estimate `x` toward the measurements wherever too much was removed, in place.

    Parameters
    ----------
    x : ndarray of shape (height, width, channels)
        The estimate, in the units of the measurements.
    analysis : ImageAnalysis
        The measurements and their noise.

    Returns
    -------
    tuple of Check
    """
    y = analysis.image
    models = analysis.selection.models
    is_processed = analysis.selection.is_processed
    max_stds = MAX_PROCESSED_RESIDUAL_STDS if is_processed else MAX_RESIDUAL_STDS
    local_limits = [MAX_LOCAL_POWER.get(each.hypothesis, 0) for each in analysis.descriptions]
    if local_limit := max(local_limits):
        _limit_local_power(x, y, models, local_limit)

    limited_count = 0
    for rows in _split_rows(y):
        residual = y[rows] - x[rows]
        # The variance halfway between them approximates a distance after stabilization.
        limits = max_stds * _compute_stds(models, y[rows] - residual / 2)
        limited_count += int(np.count_nonzero(np.abs(residual) > limits))
        x[rows] = y[rows] - np.minimum(np.maximum(residual, -limits), limits)
    limited_fraction = limited_count / y.size
    outlier_check = Check(
        "point sources and lines",
        passed=bool(limited_fraction <= MAX_LIMITED_FRACTION),
        detail=f"{limited_fraction:.2%} of the samples were held within {max_stds:g} noise stds of"
        " their measurement.",
    )
    return (outlier_check,) if is_processed else (outlier_check, _limit_mean_power(x, analysis))


def _split_rows(image: ndarray) -> list[slice]:
    row_count = max(CHUNK_VALUES // image[0].size, 1)
    return [slice(start, start + row_count) for start in range(0, len(image), row_count)]


def _compute_stds(models: tuple[Noise, ...], values: ndarray) -> ndarray:
    """Return the noise std at `values`, in a shape that broadcasts to theirs."""
    if not any(model.gain or model.speckle for model in models):
        return repeat_along_rows(np.array([model.std for model in models]), values)
    floors = np.array([DARK_PHOTON_COUNT * model.gain**2 for model in models], values.dtype)
    return np.sqrt(compute_channel_variances(models, values) + floors)


def _limit_local_power(x: ndarray, y: ndarray, models: tuple[Noise, ...], limit: float) -> None:
    """Where the residual is noise plus signal, the Wiener gain keeps the signal's part of it."""
    power = np.empty(y.shape[:2], y.dtype)
    for rows in _split_rows(y):
        stds = _compute_stds(models, np.maximum(x[rows], y[rows]))
        normalized = (y[rows] - x[rows]) / np.maximum(stds, np.finfo(y.dtype).tiny ** 0.25)
        power[rows] = np.einsum("hwc,hwc->hw", normalized, normalized) / y.shape[-1]
    gains = limit / np.maximum(ndimage.uniform_filter(power, LOCAL_WINDOW), limit)
    for rows in _split_rows(y):
        x[rows] = y[rows] - gains[rows, :, None] * (y[rows] - x[rows])


def _limit_mean_power(x: ndarray, analysis: ImageAnalysis) -> Check:
    y = analysis.image
    measured = analysis.sample.extract_mosaic(y)
    residual = measured - analysis.sample.extract_mosaic(x)
    variances = compute_channel_variances(analysis.selection.models, measured).mean((0, 1))
    powers = np.mean(residual**2, (0, 1)) / (variances + TINY)
    for channel in np.flatnonzero(powers > MAX_MEAN_POWER):
        gain = float(MAX_MEAN_POWER / powers[channel])
        x[..., channel] += (1 - gain) * (y[..., channel] - x[..., channel])
    return Check(
        "residual level",
        passed=bool(powers.max() <= MAX_MEAN_POWER),
        detail=f"What was removed has at most {powers.max():.2f} times the noise's variance; above"
        f" {MAX_MEAN_POWER} the excess is put back.",
    )
