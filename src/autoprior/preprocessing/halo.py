"""Detects damage that extends past its mask, as it does in a JPEG or around a soft scratch."""

import numpy as np
from numpy import ndarray
from scipy import ndimage

MAX_HALO_WIDTH = 4
"""In pixels."""
COMPARISON_DISTANCE = 3
"""Each pixel of a profile is compared with the one this many pixels further from the hole."""
MIN_PROFILE_COUNT = 300
MAX_PROFILES_PER_DIRECTION = 20_000
MIN_EFFECT_SIZE = 0.3
"""The smallest mean colour difference, in standard deviations, that counts as a halo."""
MIN_DECAY_RATIO = 3
"""A halo's effect size is at least this multiple of the one at `MAX_HALO_WIDTH`."""
MIN_Z_SCORE = 10
"""A halo's mean colour difference is at least this many standard errors."""
RELATIVE_VARIANCE_FLOOR = 1e-3
"""Bounds the effect size where all profiles are equal."""
_TINY = 1e-300


def dilate_mask(mask: ndarray, radius: int) -> ndarray:
    """Return the 2D `mask`, dilated by a square of `2 * radius + 1` pixels."""
    return ndimage.maximum_filter(mask, 2 * radius + 1) if radius else mask


def _extract_profiles(image: ndarray, missing: ndarray, length: int) -> ndarray:
    """Return the runs of known pixels to the right of holes, as (profiles, length, channels)."""
    is_right_edge = missing[:, :-1] & ~missing[:, 1:]
    rows, columns = np.nonzero(is_right_edge[:, : -(length - 1)])
    subset = slice(None, None, 1 + len(rows) // MAX_PROFILES_PER_DIRECTION)
    indices = (rows[subset, None], columns[subset, None] + 1 + np.arange(length))
    profiles = image[indices][~missing[indices].any(1)].astype(float)
    return profiles[np.isfinite(profiles).all((1, 2))]


def estimate_halo_width(image: ndarray, missing: ndarray) -> int:
    """Return the width in pixels of the band around the holes whose mean colour is shifted.

    Profiles run outward from the holes in four directions, so that the image's own gradients
    cancel. A shift counts only if it decays with distance.

    Parameters
    ----------
    image : ndarray
        Shape (height, width, channels).
    missing : ndarray
        Boolean, with shape (height, width).
    """
    length = MAX_HALO_WIDTH + COMPARISON_DISTANCE + 1
    profiles = np.concatenate(
        [
            _extract_profiles(np.rot90(image, turn_count), np.rot90(missing, turn_count), length)
            for turn_count in range(4)
        ]
    )
    if len(profiles) < MIN_PROFILE_COUNT:
        return 0
    differences = profiles[:, :-COMPARISON_DISTANCE] - profiles[:, COMPARISON_DISTANCE:]
    squared_means = np.sum(differences.mean(0) ** 2, 1)
    variances = differences.var(0).sum(1) + RELATIVE_VARIANCE_FLOOR * squared_means + _TINY
    effect_sizes = np.sqrt(squared_means / variances)
    threshold = max(
        MIN_EFFECT_SIZE, MIN_DECAY_RATIO * effect_sizes[-1], MIN_Z_SCORE / len(profiles) ** 0.5
    )
    return int(np.argmax(effect_sizes < threshold))
