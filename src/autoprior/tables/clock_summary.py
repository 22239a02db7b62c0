"""Summarizes the times of a table's series, and tells whether its absent rows are credible."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
from numpy import ndarray

from .grouping import split_groups
from .schema import TableSchema
from .time_grid import MAX_DUPLICATE_FRACTION, count_steps, estimate_step

STEP_TOLERANCE = 0.25
"""A difference within this fraction of a step of a whole number of steps is on the grid."""
MIN_ON_GRID_FRACTION = 0.75
"""Times at random have about half of their differences on the grid."""
MIN_SUSPECT_GAP = 100
"""In steps. A gap this long is suspect if it is longer than the rest of its series."""
MAX_ABSENT_RATIO = 10
"""With more absent rows than this for each present one, the times are suspect."""
MAX_DETACHED_ROWS = 2
"""So few rows beyond a suspect gap are more likely misdated than measured."""


def summarize_clock(
    schema: TableSchema,
    times: ndarray,
    group_indices: ndarray | None,
    origin: np.datetime64 | None,
    is_in_seconds: bool,
) -> TableSchema:
    """Return `schema` with the range and step of `times`, and with their absent rows."""
    steps = []
    absent_count = 0
    off_grid_count = 0
    duplicate_count = 0
    warning = None
    for rows in split_groups(group_indices):
        ordered = np.sort(times[rows])
        if not (step := estimate_step(ordered)):
            continue
        steps.append(step)
        counts = count_steps(ordered)
        absent_count += int(np.maximum(counts - 1, 0).sum())
        off_grid_count += int(np.sum(np.abs(np.diff(ordered) / step - counts) > STEP_TOLERANCE))
        duplicate_count += int(np.sum(counts == 0))
        longest = int(counts.argmax())
        is_detached = min(longest + 1, len(counts) - longest) <= MAX_DETACHED_ROWS
        if is_detached and counts[longest] > max(MIN_SUSPECT_GAP, counts.sum() / 2):
            time = _convert_time(ordered[longest], origin)
            warning = f"they jump by {counts[longest]:,} steps after {time}"
    if not warning and absent_count > max(MAX_ABSENT_RATIO * len(times), MIN_SUSPECT_GAP):
        warning = f"they skip {absent_count:,} rows, and only {len(times):,} are present"
    if not warning and absent_count and off_grid_count > (1 - MIN_ON_GRID_FRACTION) * len(times):
        warning = "they have no regular step"
    if not warning and absent_count and duplicate_count > MAX_DUPLICATE_FRACTION * len(times):
        warning = "many rows of one series share a time; see --time and --by"
    median_step = float(np.quantile(steps, 0.5, method="lower")) if steps else None
    return replace(
        schema,
        start=_convert_time(times.min(), origin),
        end=_convert_time(times.max(), origin),
        step=timedelta(seconds=median_step) if median_step and is_in_seconds else median_step,
        absent_row_count=absent_count,
        clock_warning=warning,
    )


def _convert_time(time: float, origin: np.datetime64 | None) -> datetime | float:
    if origin is None:
        return float(time)
    return (origin + np.timedelta64(round(time * 1e6), "us")).item()
