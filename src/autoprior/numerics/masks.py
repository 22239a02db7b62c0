"""Routines for boolean masks of shape (*shape, channels), which are true at known samples."""

import numpy as np
from numpy import ndarray
from scipy import ndimage


def collapse_identical_channels(known: ndarray) -> ndarray:
    """Return only the first channel of `known` if all channels are equal, and otherwise all."""
    return known[..., :1] if (known == known[..., :1]).all() else known


def find_runs(mask: ndarray) -> tuple[ndarray, ndarray]:
    """Return the start index and the length of each run of true values in the 1D `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2] - edges[::2]


def interpolate_columns(y: ndarray, known: ndarray) -> ndarray:
    """Interpolate `y`, (rows, columns), linearly where `known` is false. Empty columns are 0."""
    times = np.arange(len(y))
    x = np.zeros(y.shape)
    for column in np.flatnonzero(known.any(0)):
        known_rows = known[:, column]
        x[:, column] = np.interp(times, times[known_rows], y[known_rows, column])
    return x


def compute_gap_distances(known: ndarray) -> ndarray:
    """Return each sample's Euclidean distance to the nearest known sample of its channel.

    The result is float32, in samples. A channel with no known sample gets the largest axis size.
    """
    distances = np.full(known.shape, max(known.shape[:-1]), np.float32)
    for channel in np.flatnonzero(known.any(tuple(range(known.ndim - 1)))):
        if known.ndim == 2:
            distances[:, channel] = 0
            distances[~known[:, channel], channel] = _compute_series_distances(known[:, channel])
        else:
            distances[..., channel] = ndimage.distance_transform_edt(~known[..., channel])
    return distances


def _compute_series_distances(known: ndarray) -> ndarray:
    """Return the distances of a series' missing samples, in memory proportional to their count."""
    missing = np.flatnonzero(~known)
    is_first = np.diff(missing, prepend=-2) > 1
    is_last = np.diff(missing, append=len(known) + 1) > 1
    run_indices = np.cumsum(is_first) - 1
    previous = missing[is_first][run_indices] - 1
    following = missing[is_last][run_indices] + 1
    return np.minimum(
        np.where(previous >= 0, missing - previous, len(known)),
        np.where(following < len(known), following - missing, len(known)),
    )
