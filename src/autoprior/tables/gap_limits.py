"""A limit on the length of the gaps that are imputed, given as a duration."""

import re
from datetime import timedelta
from typing import Any

import numpy as np
from numpy import ndarray

from ..errors import InputError
from .grouping import split_groups
from .structure import TableStructure
from .time_grid import estimate_step

JITTER_TOLERANCE = 0.01
"""A gap may exceed the limit by this fraction, since the step of jittered times is inexact."""


def parse_max_gap(max_gap: Any) -> Any:
    """Return a duration such as "6h" as a timedelta, digits as an int, and anything else as it is.

    Raises
    ------
    InputError
        If `max_gap` is text that is neither, or a duration that is not positive.
    """
    if isinstance(max_gap, str) and re.fullmatch(r"\s*-?\d+\s*", max_gap):
        return int(max_gap)
    if not isinstance(max_gap, str | timedelta | np.timedelta64):
        return max_gap
    import pandas as pd  # Slow to import.

    message = (
        f"max_gap must be a number of steps or a positive duration such as 6h, got {max_gap!r}"
    )
    if isinstance(max_gap, str):
        if not re.search("[A-Za-z:]", max_gap):
            raise InputError(message)
        # pandas spells days and weeks in upper case, and hours in lower case.
        max_gap = re.sub(r"(?<=[\d ])[dwH]\b", lambda unit: unit[0].swapcase(), max_gap)
    try:
        duration = pd.Timedelta(max_gap)
    except ValueError:
        raise InputError(message) from None
    if not duration > timedelta(0):
        raise InputError(message)
    return duration


def exclude_long_gaps(
    gaps: ndarray, values: ndarray, structure: TableStructure, max_duration: timedelta
) -> ndarray:
    """Return `gaps` without the runs of missing time steps that last longer than `max_duration`.

    `gaps` and `values` have shape (samples, columns). Each series has its own step.

    Raises
    ------
    InputError
        If the table has no times with a known unit.
    """
    times = structure.times
    if times is None or not isinstance(structure.schema.step, timedelta):
        raise InputError(
            f"max_gap is the duration {max_duration}, which requires dates or times of day;"
            " give a number of steps"
        )
    limit = max_duration.total_seconds() * (1 + JITTER_TOLERANCE)
    short_gaps = gaps.copy()
    for rows in split_groups(structure.group_indices):
        series_times = times[rows]
        step = estimate_step(np.sort(series_times)) or 1.0
        for column in np.flatnonzero(gaps[rows].any(axis=0)):
            observed_times = np.sort(series_times[np.isfinite(values[rows, column])])
            edges = np.r_[series_times.min() - step, observed_times, series_times.max() + step]
            durations = (np.rint(np.diff(edges) / step) - 1) * step
            short_gaps[rows, column] &= (
                durations[observed_times.searchsorted(series_times)] <= limit
            )
    return short_gaps
