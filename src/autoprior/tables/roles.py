"""Tells measurements from identifiers, flags, calendar columns and constants."""

import numpy as np
from numpy import ndarray

from .column_names import (
    find_component,
    is_counter_name,
    is_date_name,
    is_flag_name,
    is_identifier_name,
    is_time_name,
    split_name,
)
from .dates import classify_column
from .label_codes import encode_column
from .numeric_dates import find_compact_format, fits_component
from .schema import ColumnRole
from .structure import TypedColumns
from .time_axis import SECONDS_PER_YEAR, TimeAxis
from .timestamps import is_ordered

MIN_SAMPLE_COUNT = 20
"""A role is not inferred from fewer values, unless the column's name supports it."""
MIN_UNIT_STEP_FRACTION = 0.95
"""Fraction of the steps of an unnamed row counter that must be 1."""
MAX_FLAG_VALUES = 32
MIN_EVENT_GAP_FRACTION = 0.25
"""A column of ones with this many gaps marks events, and its gaps mean that there was none."""
DECIMAL_YEAR_TOLERANCE = 0.1
_AMBIGUOUS_COMPONENT_NAMES = ("mm", "min", "mn", "mi", "sec", "ss", "hr", "mo", "dd", "dy")
"""Outside a date, these are more often units or measurements."""


def infer_role(
    columns: TypedColumns,
    column: int,
    rows: ndarray | slice,
    group_indices: ndarray | None,
    axis: TimeAxis | None,
) -> ColumnRole:
    """Return the role of a column that gives neither the time nor the series of `rows`."""
    name = columns.names[column]
    if column in columns.instants:
        return ColumnRole.CALENDAR
    if column in columns.texts:
        if is_flag_name(name):
            return ColumnRole.FLAG
        is_date = is_date_name(name) and classify_column(columns.texts[column])
        return ColumnRole.CALENDAR if is_date else ColumnRole.TEXT
    values = columns.numbers[column][rows]
    if column in columns.read_only:
        return columns.read_only[column]
    observed = values[np.isfinite(values)]
    if not len(observed):
        return ColumnRole.FLAG if is_flag_name(name) else ColumnRole.MEASUREMENT
    if _is_calendar(name, values) or (axis and _is_decimal_year(values, axis, rows)):
        return ColumnRole.CALENDAR
    if not np.any(observed % 1):
        if is_identifier_name(name) or _is_counter(name, values, group_indices):
            return ColumnRole.IDENTIFIER
        if _is_flag(name, observed, len(values)):
            return ColumnRole.FLAG
    is_complete = len(observed) == len(values) >= MIN_SAMPLE_COUNT
    if is_complete and is_constant_in_series(columns, column, rows, group_indices):
        return ColumnRole.CONSTANT
    return ColumnRole.MEASUREMENT


def is_constant_in_series(
    columns: TypedColumns, column: int, rows: ndarray | slice, group_indices: ndarray | None
) -> bool:
    """Return whether `column` has one value within each series."""
    is_numeric = column in columns.numbers
    values = columns.numbers[column][rows] if is_numeric else encode_column(columns, column, rows)
    if np.isnan(values[0]):
        return False
    if group_indices is None:
        return bool((values == values[0]).all())
    representatives = np.empty(group_indices.max() + 1, values.dtype)
    representatives[group_indices] = values
    return bool((values == representatives[group_indices]).all())


def _is_calendar(name: str, values: ndarray) -> bool:
    component = find_component(name)
    if component and "".join(split_name(name)) not in _AMBIGUOUS_COMPONENT_NAMES:
        return fits_component(values, component)
    if is_date_name(name) and find_compact_format(values):
        return True
    return is_time_name(name) and is_date_name(name) and is_ordered(values)


def _is_decimal_year(values: ndarray, axis: TimeAxis, rows: ndarray | slice) -> bool:
    if axis.origin is None or abs(values[0] - axis.origin.year) > 1000:
        return False
    start = axis.origin.year + (axis.origin.day_of_year - 1) / 365.25
    errors = np.abs(values - start - axis.times[rows] / SECONDS_PER_YEAR)
    return bool(np.mean(errors < DECIMAL_YEAR_TOLERANCE) > 0.99)


def _is_counter(name: str, values: ndarray, group_indices: ndarray | None) -> bool:
    """Return whether the integer `values` number the rows of the table or of each series."""
    is_named = is_counter_name(name)
    if not is_named and (len(values) < MIN_SAMPLE_COUNT or np.isnan(values).any()):
        return False
    orders = [values]
    if group_indices is not None:
        orders.append(values[np.argsort(group_indices, kind="stable")])
    for ordered in orders:
        steps = np.diff(ordered[np.isfinite(ordered)])
        if len(steps) and abs(np.median(steps)) == 1:
            steps *= np.median(steps)
            if np.mean(steps >= 1 if is_named else steps == 1) >= MIN_UNIT_STEP_FRACTION:
                return True
    return False


def _is_flag(name: str, observed: ndarray, row_count: int) -> bool:
    if is_flag_name(name):
        return len(np.unique(observed)) <= MAX_FLAG_VALUES
    is_sparse = len(observed) <= (1 - MIN_EVENT_GAP_FRACTION) * row_count
    return row_count >= MIN_SAMPLE_COUNT and is_sparse and bool((observed == 1).all())
