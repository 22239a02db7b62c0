"""Filters in the orthonormal DCT-II basis, which implies reflecting boundaries."""

import numpy as np
from numpy import ndarray
from scipy.fft import dctn, idctn


def compute_laplacian_spectrum(shape: tuple[int, ...]) -> ndarray:
    """Return the eigenvalues of the negative discrete Laplacian, an array of shape `shape`."""
    per_axis = (2 - 2 * np.cos(np.pi * np.arange(size) / size) for size in shape)
    return np.asarray(sum(np.ix_(*per_axis)))


def apply_dct_filter(x: ndarray, response: ndarray) -> ndarray:
    """Multiply the DCT of each channel of `x`, (*shape, channels), by `response`, (*shape)."""
    axes = range(x.ndim - 1)
    return idctn(dctn(x, axes=axes, norm="ortho") * response[..., None], axes=axes, norm="ortho")


def resize_dct(x: ndarray, shape: tuple[int, ...]) -> ndarray:
    """Resize `x` to (*shape, channels) by truncating or zero-padding its DCT.

    Truncation preserves the variance of white noise.
    """
    if shape == x.shape[:-1]:
        return x
    axes = range(len(shape))
    return idctn(dctn(x, axes=axes, norm="ortho"), s=shape, axes=axes, norm="ortho")
