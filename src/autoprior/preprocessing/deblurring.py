"""Preprocessing for deblurring: noise estimation, and correction of the boundary condition.

Deconvolution amplifies every part of the measurements that the blur did not produce.
"""

from dataclasses import replace

import numpy as np
from numpy import ndarray
from scipy.fft import dctn

from ..core import Noise, Problem
from ..noise.jpeg import estimate_jpeg_std
from ..numerics.dct import apply_dct_filter, compute_laplacian_spectrum
from ..operators import Blur, Subset

BAND_COUNT = 40
MIN_BAND_SIZE = 48
"""DCT frequencies per band."""
MAX_NOISE_BAND_RESPONSE = 0.01
"""A band can be noise only if the blur passes less than this fraction of its power."""
MIN_NOISE_BAND_RISE = 4
"""A band can be noise only if the inverse filter's output is this factor above its minimum."""
BAND_CONFIDENCE = 3.5
"""Lowers a band's log power by this constant over the square root of its size."""
MAX_COLOURED_NOISE_FACTOR = 2.5
"""Non-white errors, such as JPEG artefacts, are up to this factor stronger at an image's edges."""
CHI_SQUARED_MEDIAN = 0.455
"""The median of the square of a standard normal variable."""
MIN_RELATIVE_STD = 1e-5
"""Noise below this fraction of the signal's std counts as zero."""
ASSUMED_SNR = 100
"""The ratio of signal std to noise std with which missing measurements are imputed."""
WIENER_WEIGHT = 10
MIN_BORDER_RESIDUAL_RATIO = 1.3
BORDER_CONFIDENCE = 3
"""Raises `MIN_BORDER_RESIDUAL_RATIO` by this constant over the square root of the border's size."""
EPSILON = 1e-30


def preprocess_deblurring_problem(problem: Problem) -> Problem:
    """Estimate a blurred problem's noise, and make its measurements fit reflecting boundaries.

    A given noise model is kept. A problem with another operator is returned unchanged.
    """
    blur = problem.operator.base_operator
    if not isinstance(blur, Blur) or problem.y[..., 0].size < 2:
        return problem
    y = problem.y.astype(float)
    response = blur.estimate_spectral_response()
    if not problem.operator.measured.all():
        std = _estimate_std_with_gaps(problem, y, response)
        return replace(problem, noise=problem.noise or Noise(std))
    std = max(_estimate_std(y, response), problem.noise_std)
    if std and _has_boundary_mismatch(blur, y, response, std):
        y = _convert_to_reflecting_boundary(blur, y, std)
        std = _estimate_std(y, response)
    noise = problem.noise or Noise(max(std, estimate_jpeg_std(problem.y)))
    return replace(problem, y=y, noise=noise)


def _estimate_std_with_gaps(problem: Problem, y: ndarray, response: ndarray) -> float:
    """Impute the missing measurements from a Wiener estimate, and correct for their zero noise."""
    operator = problem.operator
    measured = operator.measured
    y = np.where(measured, y - y[measured].mean(), 0)
    penalty = _compute_wiener_penalty(y, operator.shape, y.std() / ASSUMED_SNR)
    x = operator.solve_regularized(y, penalty, response, steps=0)
    imputed = np.where(measured, y, operator.base_operator.forward(x))
    return _estimate_std(imputed, response) / measured.mean()


def _estimate_std(y: ndarray, response: ndarray) -> float:
    """Estimate the noise std from the bands in which the inverse filter's output rises.

    A signal's spectrum decays, so such a rise is noise, which includes quantization, JPEG
    artefacts and a mismatched kernel. The strongest such band sets the level.
    """
    spectrum = dctn(y, axes=range(y.ndim - 1), norm="ortho").reshape(response.size, -1)
    bands = _split_into_bands(response)
    laplacian = compute_laplacian_spectrum(y.shape[:-1])
    # The median ignores the few strong frequencies of periodic patterns.
    power = np.array([np.median(spectrum[band] ** 2) for band in bands]) / CHI_SQUARED_MEDIAN
    band_response = np.array([np.median(response.flat[band]) for band in bands]) + EPSILON
    frequency = np.sqrt([laplacian.flat[band].mean() for band in bands])
    inverse_power = power / band_response * frequency

    is_noise = band_response < MAX_NOISE_BAND_RESPONSE
    is_noise &= inverse_power > MIN_NOISE_BAND_RISE * np.minimum.accumulate(inverse_power)
    # A peak that is followed by a lower band is texture.
    is_noise &= inverse_power <= np.minimum.accumulate(inverse_power[::-1])[::-1]

    lower_bound = power * np.exp([-BAND_CONFIDENCE / len(band) ** 0.5 for band in bands])
    std = float(lower_bound[is_noise].max(initial=power[-1])) ** 0.5
    if response.ndim == 2:
        std *= min(std / (power[-1] ** 0.5 + EPSILON), MAX_COLOURED_NOISE_FACTOR)
    return std if std > MIN_RELATIVE_STD * y.std() else 0.0


def _split_into_bands(response: ndarray) -> list[ndarray]:
    """Group the flat frequency indices, except DC, by decreasing response in growing bands."""
    order = np.argsort(-response, axis=None)[1:]
    edges = np.geomspace(1, 1 + len(order) / MIN_BAND_SIZE, BAND_COUNT).astype(int)[:-1]
    return np.split(order, MIN_BAND_SIZE * (np.unique(edges)[1:] - 1))


def _compute_wiener_penalty(y: ndarray, shape: tuple[int, ...], std: float) -> ndarray:
    """Return the DCT penalty of a Wiener filter for a signal with a 1/f^2 power spectrum."""
    return WIENER_WEIGHT * std**2 / (y.var() + std**2) * compute_laplacian_spectrum(shape)


def _has_boundary_mismatch(blur: Blur, y: ndarray, response: ndarray, std: float) -> bool:
    """Test whether the residual is larger at the border, as after cropping a blurred signal."""
    penalty = _compute_wiener_penalty(y, blur.shape, std)
    squared_residual = apply_dct_filter(y, penalty / (response + penalty + EPSILON)) ** 2
    border = np.ones(blur.shape, bool)
    border[(slice(blur.kernel_radius, -blur.kernel_radius),) * blur.ndim] = False
    if border.all():
        return False
    min_ratio = MIN_BORDER_RESIDUAL_RATIO + BORDER_CONFIDENCE / border.sum() ** 0.5
    return squared_residual[border].mean() > min_ratio * squared_residual[~border].mean()


def _convert_to_reflecting_boundary(blur: Blur, y: ndarray, std: float) -> ndarray:
    """Estimate the signal beyond the border, and replace its contribution by the reflection's."""
    margin = 2 * blur.kernel_radius
    padding = [(margin, margin)] * blur.ndim + [(0, 0)]
    interior = (slice(margin, -margin),) * blur.ndim
    padded = np.pad(y, padding, "symmetric")
    padded_blur = Blur(padded.shape[:-1], blur.std, blur.channels)
    cropped_blur = Subset(padded_blur, np.pad(np.ones(y.shape, bool), padding))
    penalty = _compute_wiener_penalty(y, padded_blur.shape, std)
    response = padded_blur.estimate_spectral_response()
    x = cropped_blur.solve_regularized(padded, penalty, response, steps=0)
    return y + blur.forward(x[interior]) - padded_blur.forward(x)[interior]
