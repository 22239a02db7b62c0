"""Replaces invalid pixels, so that an operator that needs a full grid sees only real data."""

import numpy as np
from numpy import ndarray
from scipy import ndimage

MIN_WIDE_GAP_SIZE = 5
"""A gap that holds a square of this size, in pixels, has too little context for patch matching."""
DONOR_COUNT = 4
"""One donor would add its noise and mismatch in full; many would lower the estimated noise."""
STRIP_HEIGHT = 256
"""Rows that are converted to float64 at a time."""


def fill_by_resampling(image: ndarray, invalid: ndarray) -> ndarray:
    """Return `image` with its invalid samples filled, so that it can be denoised as a whole.

    A sample in a narrow gap is the mean of the nearby ones with the most similar neighbourhoods.
    Wide gaps are filled by `fill_by_reflection`, whose arguments these are.
    """
    is_wide = ndimage.grey_opening(invalid, (MIN_WIDE_GAP_SIZE, MIN_WIDE_GAP_SIZE, 1))
    is_target = (invalid & ~is_wide).any(-1)
    if not is_target.any():
        return fill_by_reflection(image, invalid)
    from ..kernels.gap_matching import MARGIN, average_best_matches  # Numba is slow to import.

    filled = image.copy()
    pending = invalid.copy()
    rng = np.random.default_rng(0)
    for start in range(0, len(image), STRIP_HEIGHT):
        rows, columns = np.nonzero(is_target[start : start + STRIP_HEIGHT])
        top = max(start - MARGIN, 0)
        window = slice(top, start + STRIP_HEIGHT + MARGIN)
        strip = np.where(invalid[window], np.nan, image[window].astype(float))
        strip = np.pad(strip, [(MARGIN,), (MARGIN,), (0,)], constant_values=np.nan)
        rows = rows + start
        pixels = average_best_matches(
            np.ascontiguousarray(strip), rows - top + MARGIN, columns + MARGIN, DONOR_COUNT
        )
        if not np.any(strip % 1 > 0):  # Counts stay integers, by rounding that has no bias.
            pixels = np.floor(pixels + rng.random(pixels.shape))
        filled[rows, columns] = np.nan_to_num(pixels)
        pending[rows, columns] = np.isnan(pixels)
    return fill_by_reflection(filled, pending)


def fill_by_reflection(image: ndarray, invalid: ndarray) -> ndarray:
    """Return `image` with each invalid sample copied from its mirror image in the valid region.

    This is symmetric padding for a region of any shape. Unlike interpolation it keeps the noise
    level, so noise estimates stay valid. A channel with no valid sample becomes zero.

    Parameters
    ----------
    image : ndarray
        Shape (height, width, channels).
    invalid : ndarray
        Boolean, with the shape of `image`.
    """
    filled = np.where(invalid, image.dtype.type(0), image)
    for channel in range(image.shape[-1]):
        pending = invalid[..., channel].copy()
        # Each pass about doubles the width of the region that can be reflected.
        while pending.any() and not pending.all():
            _reflect_once(filled[..., channel], pending)
    return filled


def _reflect_once(plane: ndarray, pending: ndarray) -> None:
    """Fill, in place, the `pending` pixels whose mirror image is not pending, and clear them."""
    nearest = ndimage.distance_transform_edt(pending, return_distances=False, return_indices=True)
    targets = np.array(np.nonzero(pending), np.int32)
    edges = nearest[:, pending]
    sources = 2 * edges - targets - np.sign(edges - targets)
    is_inside = ((sources >= 0) & (sources < np.reshape(plane.shape, (2, 1)))).all(0)
    sources = sources[:, is_inside]
    targets = targets[:, is_inside]
    is_available = ~pending[*sources]
    plane[*targets[:, is_available]] = plane[*sources[:, is_available]]
    pending[*targets[:, is_available]] = False
