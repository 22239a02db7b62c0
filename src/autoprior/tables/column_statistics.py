"""Properties of a column that constrain its imputation, inferred from its observed values."""

import re
from collections.abc import Set

import numpy as np
from numpy import ndarray

MIN_SAMPLE_COUNT = 20
"""Outliers, binary columns and sentinels are not inferred from fewer observed values."""
MIN_SATURATED_COUNT = 3
"""A column whose maximum is 100, this many times, is a percentage."""
TAIL_FRACTION = 0.005
"""Fraction of the values at each end that lies outside a column's central range."""
OUTLIER_DISTANCE = 5
"""A value this many central ranges away from the central range is an outlier."""
MIN_COUNTER_FRACTION = 0.98
"""A record number advances by its usual step in at least this fraction of the rows."""


def infer_bounds(observed: ndarray) -> tuple[float, float]:
    """Return the (lower, upper) bounds of a column with the finite values `observed`.

    A column without negative values is bounded by 0, and a saturated percentage by 100.
    """
    is_percentage = observed.max() == 100 and np.sum(observed == 100) >= MIN_SATURATED_COUNT
    lower = 0.0 if observed.min() >= 0 else -np.inf
    upper = 100.0 if is_percentage else np.inf
    return lower, upper


def find_central_range(observed: ndarray) -> tuple[float, float]:
    """Return the range of `observed` without `TAIL_FRACTION` of the values at each end."""
    lower = np.quantile(observed, TAIL_FRACTION, method="higher")
    return float(lower), float(np.quantile(observed, 1 - TAIL_FRACTION, method="lower"))


def winsorize_outliers(observed: ndarray) -> ndarray:
    """Return `observed` with its outliers clipped to its central range."""
    if len(observed) < MIN_SAMPLE_COUNT:
        return observed
    lower, upper = find_central_range(observed)
    margin = OUTLIER_DISTANCE * (upper - lower)
    is_outlier = (observed < lower - margin) | (observed > upper + margin)
    if upper == lower or not is_outlier.any():
        return observed
    return np.where(is_outlier, observed.clip(lower, upper), observed)


def is_linear_sequence(observed: ndarray) -> bool:
    """Return whether `observed` has a constant step, as row numbers and constants do."""
    return len(observed) > 2 and not np.diff(observed, 2).any()


def is_counter(observed: ndarray, positions: ndarray) -> bool:
    """Return whether `observed` is a constant or a record number, which may skip and restart.

    `positions` holds the ascending grid index of each value.
    """
    if len(observed) < MIN_SAMPLE_COUNT:
        return is_linear_sequence(observed)
    steps = np.diff(observed)
    step = np.median(steps)
    if step == 0:
        return not steps.any()
    is_regular = (steps == step) | (steps == step * np.diff(positions))
    return bool(is_regular.mean() >= MIN_COUNTER_FRACTION)


def has_name_hint(name: str, hints: Set[str]) -> bool:
    """Return whether a word of the column's `name`, in any case convention, is in `hints`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))
    return any(word.lower() in hints for word in words)


def compute_rms(values: ndarray) -> float:
    """Return the root mean square of `values`."""
    return float(np.sqrt(np.mean(values**2)))


def find_runs(mask: ndarray) -> tuple[ndarray, ndarray]:
    """Return the start and the exclusive stop of each run of true entries in the 1D `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]


def find_neighbors(values: ndarray) -> tuple[ndarray, ndarray]:
    """Return the last finite entry of `values` up to each index, and the first from it on.

    They are NaN where there is none.
    """
    is_finite = np.isfinite(values)
    padded = np.r_[np.nan, values[is_finite], np.nan]
    counts = np.cumsum(is_finite)
    return padded[counts], padded[counts + ~is_finite]


def find_long_gaps(missing: ndarray, max_length: int) -> ndarray:
    """Return the entries of the 1D mask `missing` that are in runs longer than `max_length`."""
    run_indices = np.cumsum(~missing)
    run_lengths = np.bincount(run_indices, missing)
    return missing & (run_lengths > max_length)[run_indices]
