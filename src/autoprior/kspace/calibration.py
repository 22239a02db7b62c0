"""Extracts the calibration data, the center of k-space from which coil maps are estimated."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view

from .sampling import find_calibration_region

MIN_CALIBRATION_SIZE = 12
"""A fully sampled region with fewer lines is extended to this many by low-rank completion."""
MIN_COMPLETION_COILS = 3
"""Fewer coils have too little redundancy for low-rank completion."""
MIN_USABLE_SIZE = 3
"""Without completion, a region with fewer lines is replaced by `ZERO_FILLED_SIZE` lines."""
ZERO_FILLED_SIZE = 8

COMPLETION_REGION_SIZE = 38
COMPLETION_WINDOW_SIZE = 4
COMPLETION_ITERATIONS = 120
COMPLETION_MOMENTUM = 0.9
RELATIVE_RANK = 2.5
"""The rank divided by the window area. Smooth coils give a little over 2 for any coil count."""
MAX_RANK_FRACTION = 0.45
"""The upper bound on the rank, as a fraction of the row count of the block Hankel matrix."""


def extract_calibration_data(kspace: ndarray, sampled: ndarray) -> ndarray:
    """Return the fully sampled center of k-space, extended by completion if it is narrow.

    Parameters
    ----------
    kspace : ndarray, complex, shape (coils, readout, phase)
        Centered k-space, zero where it was not sampled.
    sampled : ndarray, bool, shape (readout, phase)

    Returns
    -------
    ndarray, complex, shape (coils, rows, columns)
    """
    center = kspace[:, *find_calibration_region(sampled)]
    sizes = center.shape[1:]
    if min(sizes) >= MIN_CALIBRATION_SIZE:
        return center
    if len(kspace) < MIN_COMPLETION_COILS or min(sampled.shape) < MIN_CALIBRATION_SIZE:
        if min(sizes) >= MIN_USABLE_SIZE:
            return center
        padded_sizes = [size if size >= MIN_USABLE_SIZE else ZERO_FILLED_SIZE for size in sizes]
        return crop_center(kspace, padded_sizes)
    region_sizes = (COMPLETION_REGION_SIZE, COMPLETION_REGION_SIZE)
    completed = _complete_low_rank(
        crop_center(kspace, region_sizes), crop_center(sampled[None], region_sizes)
    )
    return crop_center(completed, [max(size, MIN_CALIBRATION_SIZE) for size in sizes])


def crop_center(planes: ndarray, sizes: Sequence[int]) -> ndarray:
    """Crop the last two axes to at most `sizes`, around the k-space origin."""
    window = []
    for full_size, size in zip(planes.shape[1:], sizes, strict=True):
        start = max(full_size // 2 - size // 2, 0)
        window.append(slice(start, start + size))
    return planes[:, *window]


def _complete_low_rank(kspace: ndarray, sampled: ndarray) -> ndarray:
    """Impute unsampled entries so that the block Hankel matrix has low rank, as SAKE does."""
    window_shape = (COMPLETION_WINDOW_SIZE, COMPLETION_WINDOW_SIZE)
    rows, columns = sliding_window_view(kspace[0], window_shape).shape[:2]
    shifts = [
        np.s_[:, top : top + rows, left : left + columns]
        for top, left in itertools.product(range(COMPLETION_WINDOW_SIZE), repeat=2)
    ]
    overlap_counts = np.zeros(sampled.shape, np.float32)
    for shift in shifts:
        overlap_counts[shift] += 1

    coil_count = len(kspace)
    kspace = kspace.astype(np.complex64)
    rank = int(len(shifts) * min(RELATIVE_RANK, MAX_RANK_FRACTION * coil_count))
    matrix = _build_hankel_matrix(kspace, shifts)
    basis = np.linalg.eigh(matrix @ matrix.conj().T).eigenvectors[:, -rank:]
    estimate = previous = kspace
    for _ in range(COMPLETION_ITERATIONS):
        extrapolated = estimate + COMPLETION_MOMENTUM * (estimate - previous)
        matrix = _build_hankel_matrix(extrapolated, shifts)
        coefficients = basis.conj().T @ matrix
        blocks = (basis @ coefficients).reshape(-1, coil_count, rows, columns)
        total = np.zeros_like(estimate)
        for shift, block in zip(shifts, blocks, strict=True):
            total[shift] += block
        previous = estimate
        estimate = np.where(sampled, kspace, total / overlap_counts)
        # One step of subspace iteration tracks the dominant subspace.
        basis = np.linalg.qr(matrix @ coefficients.conj().T).Q
    return estimate


def _build_hankel_matrix(kspace: ndarray, shifts: Sequence[tuple[slice, ...]]) -> ndarray:
    """Return a matrix with one row for each shift and coil, and one column for each window."""
    return np.stack([kspace[shift] for shift in shifts]).reshape(len(shifts) * len(kspace), -1)
