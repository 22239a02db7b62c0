"""Measures independent noise in the directions of patch space that the signal does not reach.

The covariance of an image's patches is that of the signal plus a multiple of the identity, so its
smallest eigenvalues are equal and give the noise variance (Chen, Zhu and Heng, 2015). Texture and
point sources that passed through optics stay out of those directions, however dense they are.
"""

import math
from dataclasses import replace

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import null_space
from scipy.spatial.distance import cdist

from .estimation import NORMAL_MEDIAN_ABSOLUTE
from .spectral_fit import TINY
from .variance_function import VarianceBins, split_by_level

PATCH_SIZE = 5
MAX_PATCH_COUNT = 17_000
MIN_BIN_PIXELS = 60
"""The number of pixels at which the patches of one brightness bin start, at least."""
PRIOR_WEIGHT = 0.3
"""The weight of a generic smooth covariance, added to that of the image's patches."""
MAX_NOISE_TEXTURE_RATIO = 2.0
"""Patches look like noise if their strong directions hold at most this multiple of their weak."""
REFERENCE_QUANTILE = 0.3
MAX_RELATIVE_TEXTURE = 1.45
"""A bin is textured if that ratio exceeds this multiple of its `REFERENCE_QUANTILE` over bins."""
MAX_FLAT_TEXTURE = 1.9
"""It also is if the ratio exceeds this."""
MIN_REFERENCE_LEVEL = 2.0
"""In noise stds. A lower level may be that of a subtracted background."""
MAX_LIMITED_EXCESS_ERROR = 0.5
"""The largest `excess_errors` of a bin whose variance is limited by that extrapolation."""
MEDIAN_BOUND_FACTOR = 1.1
"""Widens the bound on the std that the median difference gives."""
MIN_NOISE_DIMENSION = 4
MAX_NOISE_DIMENSION = 16
TEXTURE_START = 12
"""The directions from this rank up, unless they measure the noise, rank patches by texture."""
PLATEAU_TOLERANCE = 0.03
PLATEAU_STANDARD_ERRORS = 1.0
"""With `PLATEAU_TOLERANCE`, how far the halves of a level stretch of the spectrum may differ."""
EXTRAPOLATION_EXPONENT = 1.5
"""How far below a rising spectrum the noise is taken to lie, as a power of its slope."""
TEXTURE_LEAKAGE = 0.5
"""How much a bin's log variance may be too high, per unit of its log ratio of texture to noise."""
MAX_FLAT_ENERGY = 2.5
"""A patch is flat if its leading directions hold at most this multiple of the noise's energy."""
MIN_FLAT_FRACTION = 0.15
"""The fraction of each bin's patches that is used even if none is flat."""
MAX_CLIPPED_FRACTION = 0.1
MIN_USABLE_FRACTION = 0.05


def measure_white_variances(plane: ndarray, is_clipped: ndarray, dilation: int = 1) -> VarianceBins:
    """Measure the variance of spatially independent noise at several signal levels.

    Of spatially correlated noise, this measures only the weakest part of the spectrum.

    Parameters
    ----------
    plane : ndarray of shape (height, width)
        One channel, larger than a dilated patch.
    is_clipped : ndarray of bool, shape (height, width)
        The pixels whose noise is reduced by saturation.
    dilation : int
        The distance between the pixels of a patch. Correlated noise is nearly independent on a
        coarser grid, but more texture reaches the measurement there.
    """
    step = math.ceil((plane.size / MAX_PATCH_COUNT) ** 0.5)
    patches = _extract_patches(plane, step, dilation)
    is_usable = _extract_patches(is_clipped, step, dilation).mean(1) <= MAX_CLIPPED_FRACTION
    if is_usable.mean() > MIN_USABLE_FRACTION:
        patches = patches[is_usable]
    pixels_per_patch = min(step, PATCH_SIZE) ** 2
    levels = patches.mean(1)
    energies = _project_patches(patches - levels[:, None]) ** 2
    min_count = math.ceil(MIN_BIN_PIXELS / pixels_per_patch)
    flat_indices = [
        _select_flat_patches(energies, indices) for indices in split_by_level(levels, min_count)
    ]
    spectra = np.stack([energies[indices].mean(0) for indices in flat_indices])
    pixel_counts = pixels_per_patch * np.array([len(indices) for indices in flat_indices])
    floors = spectra[:, :TEXTURE_START].mean(1) + TINY
    texture_ratios = np.maximum(spectra[:, TEXTURE_START:].mean(1) / floors, 1)

    weights = pixel_counts / texture_ratios
    pooled_spectrum = weights @ (spectra / floors[:, None])
    dimension, plateau_factor = _find_plateau(pooled_spectrum, pixel_counts.sum())
    variances = plateau_factor * spectra[:, :dimension].mean(1)
    for index in np.flatnonzero(texture_ratios > MAX_NOISE_TEXTURE_RATIO):
        variances[index] = min(variances[index], _bound_variance(patches[flat_indices[index]]))
    bins = VarianceBins(
        levels=np.array([levels[indices].mean() for indices in flat_indices]),
        spreads=np.array([patches[indices].var() for indices in flat_indices]),
        variances=variances,
        relative_errors=np.sqrt(2 * PATCH_SIZE**2 / (dimension * pixel_counts)),
        excess_errors=TEXTURE_LEAKAGE * np.log(texture_ratios),
    )
    reference_ratio = np.quantile(
        texture_ratios, REFERENCE_QUANTILE, weights=pixel_counts, method="inverted_cdf"
    )
    is_textured = texture_ratios > min(MAX_RELATIVE_TEXTURE * reference_ratio, MAX_FLAT_TEXTURE)
    if is_textured.all():
        is_textured[0] = False  # The darkest bin holds the least of any point sources.
    return _limit_textured_bins(bins, is_textured)


def _limit_textured_bins(bins: VarianceBins, is_textured: ndarray) -> VarianceBins:
    """Keep sharp point sources, which reach every direction, from passing as bright noise.

    A textured bin's variance is at most what photon noise without an offset would extrapolate to
    from the brightest flat bin. Where that is undefined, it counts only if it is the lower.
    """
    level = bins.levels[~is_textured][-1]
    variance = bins.variances[~is_textured][-1]
    if level <= MIN_REFERENCE_LEVEL * variance**0.5:
        is_kept = ~is_textured | (bins.variances <= variance)
        return VarianceBins(*(column[is_kept] for column in vars(bins).values()))
    limits = np.where(is_textured, variance * np.maximum(bins.levels / level, 1), np.inf)
    excess_errors = np.minimum(bins.excess_errors, MAX_LIMITED_EXCESS_ERROR)
    return replace(bins, variances=np.minimum(bins.variances, limits), excess_errors=excess_errors)


def _extract_patches(plane: ndarray, step: int, dilation: int) -> ndarray:
    windows = sliding_window_view(plane, (dilation * (PATCH_SIZE - 1) + 1,) * 2)
    return windows[::step, ::step, ::dilation, ::dilation].reshape(-1, PATCH_SIZE**2)


def _project_patches(patches: ndarray) -> ndarray:
    """Return the zero-mean `patches` in their principal directions, weakest first.

    Each half of the image gets the directions of the other half. Its own weakest directions would
    be weak partly by chance.
    """
    details = patches @ null_space(np.ones((1, PATCH_SIZE**2)))
    energies = np.sum(details**2, 1, keepdims=True)
    # Equal weights keep a few strong edges from determining the directions.
    normalized = details / np.sqrt(energies + np.median(energies) + TINY)
    covariances = [half.T @ half for half in np.array_split(normalized, 2)]
    # A generic covariance orders the directions by frequency where the data do not order them.
    prior = _compute_smoothness_covariance()
    bases = [
        np.linalg.eigh(covariance + PRIOR_WEIGHT * (np.trace(covariance) + 1) * prior).eigenvectors
        for covariance in reversed(covariances)
    ]
    return np.vstack(
        [half @ basis for half, basis in zip(np.array_split(details, 2), bases, strict=True)]
    )


def _compute_smoothness_covariance() -> ndarray:
    """Return the covariance, of trace 1, of the details of a generic smooth patch."""
    positions = np.indices((PATCH_SIZE, PATCH_SIZE)).reshape(2, -1).T
    basis = null_space(np.ones((1, PATCH_SIZE**2)))
    covariance = basis.T @ np.exp(-cdist(positions, positions, "sqeuclidean")) @ basis
    return covariance / np.trace(covariance)


def _select_flat_patches(energies: ndarray, indices: ndarray) -> ndarray:
    """Return those of `indices` whose strong directions hold little more than noise."""
    textures = energies[indices, TEXTURE_START:].mean(1)
    quantile = np.quantile(textures, MIN_FLAT_FRACTION)
    noise_energy = energies[indices[textures <= quantile], :TEXTURE_START].mean()
    return indices[textures <= max(quantile, MAX_FLAT_ENERGY * noise_energy)]


def _bound_variance(patches: ndarray) -> float:
    """Bound the noise variance by the median diagonal difference, which ignores sharp lines."""
    squares = patches.reshape(-1, PATCH_SIZE, PATCH_SIZE)
    differences = np.diff(np.diff(squares, axis=1), axis=2) / 2
    return float(MEDIAN_BOUND_FACTOR * np.median(np.abs(differences)) / NORMAL_MEDIAN_ABSOLUTE) ** 2


def _find_plateau(spectrum: ndarray, pixel_count: int) -> tuple[int, float]:
    """Return how many leading entries of `spectrum` are level, and a correction of their mean.

    If even the first few entries rise, the spectrum has not reached the noise, which is then
    extrapolated to lie lower.
    """
    standard_error = (2 * PATCH_SIZE**2 / pixel_count) ** 0.5
    for dimension in range(MAX_NOISE_DIMENSION, MIN_NOISE_DIMENSION - 1, -2):
        lower, upper = np.split(spectrum[:dimension], 2)
        ratio = float(lower.mean() / max(upper.mean(), TINY))
        tolerance = PLATEAU_TOLERANCE + PLATEAU_STANDARD_ERRORS * standard_error / dimension**0.5
        if ratio > 1 - tolerance:
            break
    return dimension, min(ratio + tolerance / 2, 1) ** EXTRAPOLATION_EXPONENT
