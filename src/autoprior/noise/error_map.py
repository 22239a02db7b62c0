"""Distributes a denoised image's expected error over its pixels."""

import numpy as np
from numpy import ndarray
from scipy import ndimage

from ..core import Noise
from .stabilization import compute_channel_variances

BLOCK_SIZE = 4
"""The map is constant in squares of this many pixels a side."""
FLAT_ERROR = 0.04
"""The error variance in a flat region, relative to that at a strong edge."""
HALF_ERROR_DETAIL = 0.5
"""The mean squared gradient, in noise variances, at which the error is half that at an edge."""
SMOOTHING_STD = 0.6
"""In blocks."""


def compute_error_map(x: ndarray, models: tuple[Noise, ...], channel_errors: ndarray) -> ndarray:
    """Return each sample's expected error, in float32 and in the shape of `x`.

    A Wiener filter leaves the error variance ``v s / (v + s)``, for noise variance v and signal
    power s. Here s is the estimate's local squared gradient.

    Parameters
    ----------
    x : ndarray of shape (height, width, channels)
        The denoised image.
    models : tuple of Noise
        One for all channels, or one for each.
    channel_errors : ndarray of shape (channels,)
        The root mean square that each channel of the map has.
    """
    height, width = x.shape[:2]
    rows = np.minimum(np.arange(1, height + 1, BLOCK_SIZE), height - 1)
    columns = np.minimum(np.arange(1, width + 1, BLOCK_SIZE), width - 1)
    centers = x[np.ix_(rows, columns)].astype(float)
    variances = compute_channel_variances(models, centers)
    variances += FLAT_ERROR * variances.mean((0, 1)) + np.finfo(float).tiny
    detail = np.zeros(centers.shape)
    for shift in (-1, 2):
        detail += (x[np.ix_((rows + shift).clip(0, height - 1), columns)] - centers) ** 2
        detail += (x[np.ix_(rows, (columns + shift).clip(0, width - 1))] - centers) ** 2
    detail = ndimage.gaussian_filter(detail / 4, SMOOTHING_STD, axes=(0, 1))
    errors = variances * (FLAT_ERROR + detail / (detail + HALF_ERROR_DETAIL * variances))
    block_map = (channel_errors * np.sqrt(errors / errors.mean((0, 1)))).astype(np.float32)
    return block_map.repeat(BLOCK_SIZE, 1)[:, :width].repeat(BLOCK_SIZE, 0)[:height]
