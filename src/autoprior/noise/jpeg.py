"""Estimates the compression error of a decoded JPEG from its pixels."""

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct

BLOCK_SIZE = 8
MIN_IMAGE_SIZE = 5 * BLOCK_SIZE
MAX_CROP_SIZE = 640
"""Only a central crop of this height and width is analysed."""
FILTER_COUNT = 3
"""The number of highest DCT frequencies, along each axis, that count as fine detail."""
MIN_VOTE_MARGIN = 0.08
"""How far the vote for the grid's offset must be below the median vote."""
VOTE_CONFIDENCE = 2.2
"""Raises `MIN_VOTE_MARGIN` by this constant over the square root of the number of blocks."""
BLOCKING_FRACTION = 0.3
"""Blocking artefacts are about this fraction of the error near edges."""


def estimate_jpeg_std(image: ndarray) -> float:
    """Estimate the standard deviation of JPEG artefacts from the strength of the block grid.

    Parameters
    ----------
    image : ndarray of shape (*shape, channels)
        A signal with any number of axes.

    Returns
    -------
    float
        In the units of `image`. Zero unless it is two-dimensional, and its fine detail is weak
        inside an 8 x 8 grid of blocks and stronger across their boundaries.
    """
    if image.ndim != 3 or min(image.shape[:2]) < MIN_IMAGE_SIZE:
        return 0.0
    powers = _compute_detail_powers(image)
    # Each block has one vote per offset, so that a few strong edges are not detected as a grid.
    votes = np.mean(powers > np.median(powers, 1, keepdims=True), 0)
    if np.median(votes) - votes.min() < MIN_VOTE_MARGIN + VOTE_CONFIDENCE / len(powers) ** 0.5:
        return 0.0
    mean_powers = powers.mean(0)
    blocking_power = max(np.median(mean_powers) - mean_powers[votes.argmin()], 0)
    return float(blocking_power) ** 0.5 / BLOCKING_FRACTION


def _compute_detail_powers(image: ndarray) -> ndarray:
    """Return the filtered power for each block and grid offset, as (blocks, 64)."""
    crop = [
        slice(max(size - MAX_CROP_SIZE, 0) // 2, (size + MAX_CROP_SIZE) // 2)
        for size in image.shape[:2]
    ]
    detail = image[*crop].mean(-1)
    filters = dct(np.eye(BLOCK_SIZE), norm="ortho")[:, -FILTER_COUNT:]
    for axis in (0, 1):
        detail = sliding_window_view(detail, BLOCK_SIZE, axis) @ filters
    rows, columns = (size // BLOCK_SIZE for size in detail.shape[:2])
    detail = detail[: rows * BLOCK_SIZE, : columns * BLOCK_SIZE]
    blocks = detail.reshape(rows, BLOCK_SIZE, columns, BLOCK_SIZE, -1)
    return np.mean(blocks**2, -1).swapaxes(1, 2).reshape(rows * columns, -1)
