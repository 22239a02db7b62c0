"""Maps rows to an evenly spaced grid by their times."""

import numpy as np
from numpy import ndarray

from ..errors import InputError

MAX_GRID_GAP = 4096
"""Longer runs of absent rows are shortened to this many grid steps."""
MAX_STEPS_PER_ROW = 8
"""The grid has at most about this many steps per row."""
JITTER_RATIO = 1.5
"""Time differences within this factor of the median count as one sampling interval."""
MAX_DUPLICATE_FRACTION = 0.25
"""With more duplicate times, the times are coarser than the rows, as dates without hours are."""


def estimate_step(times: ndarray) -> float:
    """Return the sampling interval of the sorted `times`, or 0 if they are all equal."""
    differences = np.diff(times).astype(float, copy=False)
    differences = differences[differences > 0]
    if not len(differences):
        return 0.0
    median, first_decile = np.quantile(
        differences, [0.5, 0.1], method="lower", overwrite_input=True
    )
    if first_decile > median / JITTER_RATIO:
        return float(median)
    return float(max(first_decile, median / MAX_STEPS_PER_ROW))


def count_steps(times: ndarray) -> ndarray:
    """Return the number of sampling intervals between consecutive sorted `times`.

    Jitter and the unequal lengths of months are rounded away. Equal times are 0 steps apart.
    """
    step = estimate_step(times)
    differences = np.diff(times).astype(float, copy=False)
    if not step:
        return np.zeros(len(differences), int)
    is_positive = differences > 0
    differences /= step
    differences.clip(is_positive, 2**40, out=differences)
    return np.rint(differences, out=differences).astype(int)


def compute_grid_indices(times: ndarray | None, row_count: int) -> ndarray:
    """Return the grid index of each row. Rows with equal times have the same index.

    Parameters
    ----------
    times : ndarray of shape (row_count,), or None
        Time of each row, in any unit and order. None means evenly spaced rows.
    row_count : int
        Number of rows.
    """
    if times is None:
        return np.arange(row_count)
    check_times(times, row_count)
    order = np.argsort(times, kind="stable")
    steps = count_steps(times[order])
    if np.sum(steps == 0) > MAX_DUPLICATE_FRACTION * row_count:
        steps[:] = 1
    max_step = MAX_GRID_GAP
    while np.minimum(steps, max_step).sum() > MAX_STEPS_PER_ROW * row_count + 2 * MAX_GRID_GAP:
        max_step //= 2
    indices = np.zeros(row_count, int)
    indices[order[1:]] = np.minimum(steps, max_step, out=steps).cumsum(out=steps)
    return indices


def check_times(times: ndarray, row_count: int) -> None:
    """Raise `InputError` unless `times` has one finite value for each of `row_count` rows."""
    if times.shape != (row_count,):
        raise InputError(f"times must have shape ({row_count},), got {times.shape}")
    if invalid_count := np.sum(~np.isfinite(times)):
        raise InputError(f"times must be finite, got {invalid_count} NaN, NaT or infinite values")
