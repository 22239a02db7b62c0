"""Recognizes noise that a camera has demosaicked, smoothed or compressed, and bounds its level.

No parametric model fits such noise. It has little fine detail, and what it has is common to the
colour channels or follows a JPEG's block grid.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy.fft import idctn

from ..core import Check
from .blocks import BlockSpectra
from .jpeg import estimate_jpeg_std
from .spectral_fit import TINY

COLOR_CHANNEL_COUNT = 3
FLAT_FRACTION = 0.25
"""The fraction of blocks whose content is taken to be noise."""
MAX_GRADIENT_LAPLACIAN = 0.2
"""Frequencies up to this eigenvalue of the Laplacian hold a block's mean and gradient."""
MIN_FINE_LAPLACIAN = 1.0
MIN_STD_RATIO = 2.6
"""The flat blocks' std is at least this multiple of that of the independent noise."""
MAX_STD_FRACTION = 0.022
MAX_COMPRESSED_STD_FRACTION = 0.035
"""It is at most this fraction of the full scale, without and with a JPEG grid."""
GRAY_LEVEL_COUNT = 255
MAX_SKEWNESS = 0.4
MAX_KURTOSIS = 7.0
MIN_LUMA_FRACTION = 0.75
"""The part of the fine detail that is common to the channels; a third if they are independent."""


class ProcessedNoise(NamedTuple):
    """The std in an image's flattest blocks, and whether it is weak enough to be noise."""

    std: float
    check: Check


def detect_processed_noise(image: ndarray, white_stds: ndarray) -> ProcessedNoise | None:
    """Return the variation in the flattest blocks if it has the form of processed noise.

    Parameters
    ----------
    image : ndarray of shape (height, width, channels)
    white_stds : ndarray of shape (channels,)
        The measured level of independent noise.
    """
    blocks = BlockSpectra.from_signal(image)
    flat = blocks.select_flattest(FLAT_FRACTION)
    std = float(np.sqrt(np.mean(flat[..., blocks.laplacian > MAX_GRADIENT_LAPLACIAN] ** 2)))
    if std <= MIN_STD_RATIO * np.sqrt(np.mean(white_stds**2)) or not _is_nearly_gaussian(blocks):
        return None
    fine = flat[..., blocks.laplacian > MIN_FINE_LAPLACIAN]
    luma_fraction = np.mean(fine.mean(1) ** 2) / (np.mean(fine**2) + TINY)
    is_achromatic = image.shape[-1] == COLOR_CHANNEL_COUNT and luma_fraction > MIN_LUMA_FRACTION
    is_compressed = estimate_jpeg_std(image) > 0
    levels = np.unique(image)
    # A dark crop of an 8-bit photo does not span the scale on which its noise is weak.
    fraction = std / max(np.ptp(levels), GRAY_LEVEL_COUNT * np.diff(levels).min())
    if not (is_achromatic or (is_compressed and fraction < MAX_STD_FRACTION)):
        return None
    limit = MAX_COMPRESSED_STD_FRACTION if is_compressed else MAX_STD_FRACTION
    detail = (
        f"The flattest regions vary by {fraction:.1%} of the full scale; above {limit:.1%} that is"
        " kept as texture."
    )
    return ProcessedNoise(std, Check("camera noise", bool(fraction <= limit), detail))


def compute_standardized_moment(values: ndarray, order: int) -> float:
    """Return the skewness of `values` for `order` 3, and their kurtosis for 4; 0 if all equal."""
    std = values.std()
    return float(np.mean(((values - values.mean()) / std) ** order)) if std else 0.0


def _is_nearly_gaussian(blocks: BlockSpectra) -> bool:
    """Test the flattest blocks, which in text or a line drawing still hold one-sided strokes."""
    details = blocks.coefficients.mean(1) * (blocks.laplacian > MAX_GRADIENT_LAPLACIAN)
    energies = np.sum(details**2, 1)
    flat = details[energies <= np.quantile(energies, FLAT_FRACTION)]
    pixels = idctn(flat.reshape(-1, *blocks.shape), axes=(1, 2), norm="ortho")
    is_symmetric = abs(compute_standardized_moment(pixels, 3)) <= MAX_SKEWNESS
    return is_symmetric and compute_standardized_moment(pixels, 4) <= MAX_KURTOSIS
