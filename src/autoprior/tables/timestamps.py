"""Finds the columns of a table that give each row's time."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy import ndarray

from ..errors import InputError
from .cells import sample_cells, sample_indices
from .column_names import (
    find_component,
    is_date_name,
    is_entity_name,
    is_temperature_name,
    is_time_name,
    split_name,
)
from .dates import classify_column, parse_times_of_day, read_dates
from .numeric_dates import (
    find_compact_format,
    fits_component,
    read_compact_dates,
    read_date_components,
    read_epoch_times,
    read_serial_dates,
)
from .structure import TypedColumns
from .time_axis import SECONDS_PER_DAY, TimeAxis, TimeField, convert_to_seconds

MIN_MONOTONIC_FRACTION = 0.98
"""Fraction of the steps of a numeric time column that must have the same sign."""
MIN_REPEATED_STEP_FRACTION = 0.6
"""Alternatively, fraction of its nonzero steps that must be equal, as in a panel."""
MIN_RELATIVE_RESOLUTION = 0.25
"""A date column is passed over if it has fewer distinct values than this times another's."""
MIN_UNNAMED_DATE_COUNT = 4
"""Distinct values that a column needs to be read as compact dates without a fitting name."""
MIN_UNNAMED_HOUR_COUNT = 24
"""As many, if they are hours on several days of one month."""
INTERVALS_PER_DAY = (24, 48, 96, 144, 288)
INTERVAL_WORDS = frozenset({"period", "interval", "slot", "halfhour", "he", "sp", "isp", "ptu"})
"""Words in the name of a column that numbers each day's intervals, such as settlement periods."""
NOON_HHMM = 1200
CLOCK_UNITS = {"hour": 3600, "minute": 60, "second": 1}
CLOCK_PERIODS = {"hour": SECONDS_PER_DAY, "minute": 3600, "second": 60}


def find_time_axis(
    columns: TypedColumns,
    candidates: Collection[int],
    date_format: str | None = None,
    is_required: bool = False,
) -> TimeAxis | None:
    """Find dates and their times of day, else times of day alone, else a numeric time.

    Parameters
    ----------
    columns : TypedColumns
    candidates : collection of int
        Indices of the columns that may be used.
    date_format : str, optional
        A `strptime` format. By default, the format that gives the most regular times is used.
    is_required : bool
        Whether the user named `candidates`, so that their names need not be those of times.

    Raises
    ------
    InputError
        If the dates are ambiguous or do not match `date_format`, or required ones cannot be read.
    """
    numbers = {c: values for c, values in columns.numbers.items() if c in candidates}
    kinds = {c: classify_column(cells) for c, cells in columns.texts.items() if c in candidates}
    clock_columns = [column for column, kind in kinds.items() if kind == "time of day"]
    date_columns = [
        column
        for column in candidates
        if column in columns.instants
        or (column in kinds and kinds[column] == "date")
        or (column in kinds and not kinds[column] and is_required and date_format)
        or (column in numbers and _is_compact_date(columns, column, is_required))
    ]
    axis = next(_read_date_columns(columns, date_columns, date_format), None)
    axis = axis or read_date_components(columns.names, numbers)
    if axis:
        axis = _add_time_of_day(axis, columns, clock_columns, numbers, is_required)
    elif clock_columns:
        times = parse_times_of_day(columns.texts[clock_columns[0]])
        is_valid = np.isfinite(times)
        times[is_valid] = np.unwrap(times[is_valid], period=SECONDS_PER_DAY)
        axis = TimeAxis(times, [TimeField(clock_columns[0], "time of day")])
    else:
        axis = _find_numeric_times(columns, numbers, is_required)
    if is_required and (not axis or (axis.origin is None and len(candidates) > 1)):
        names = ", ".join(columns.labels[column] for column in candidates)
        raise InputError(f"the time columns {names} cannot be read as times; see --date-format")
    return axis


def _is_compact_date(columns: TypedColumns, column: int, is_required: bool) -> bool:
    values = columns.numbers[column]
    if not (digit_count := find_compact_format(values)):
        return False
    name = columns.names[column]
    if is_required or is_date_name(name) or is_time_name(name) or find_component(name):
        return True
    # A meter near 20100101 also has this form, but its readings are not all valid dates.
    is_varied = _count_sampled_values(columns, column) >= MIN_UNNAMED_DATE_COUNT
    if digit_count <= 6 or not is_varied or np.isnan(values).any():
        return False
    spans_months = np.ptp(values // 10 ** (digit_count - 6)) > 0
    if digit_count == 10 and np.ptp(values // 100) > 0:
        return bool(
            spans_months
            or not name
            or _count_sampled_values(columns, column) >= MIN_UNNAMED_HOUR_COUNT
        )
    return bool(spans_months or not name or digit_count >= 12)


def _count_sampled_values(columns: TypedColumns, column: int) -> int:
    if column in columns.texts:
        return len(set(sample_cells(columns.texts[column])))
    values = columns.instants[column] if column in columns.instants else columns.numbers[column]
    return pd.Series(values[sample_indices(len(values))]).nunique()


def _read_date_columns(
    columns: TypedColumns, date_columns: list[int], date_format: str | None
) -> Iterator[TimeAxis]:
    """Yield the readable `date_columns`: an index first, and those with few values last."""
    counts = {column: _count_sampled_values(columns, column) for column in date_columns}
    min_count = MIN_RELATIVE_RESOLUTION * max(counts.values(), default=0)

    def rank_column(column: int) -> tuple[bool, ...]:
        is_duration = isinstance(columns.instants.get(column), pd.TimedeltaIndex)
        is_index = column in columns.index_columns
        is_typed = column in columns.instants
        return (
            counts[column] < 2,
            not is_index,
            is_duration,
            counts[column] < min_count,
            not is_typed,
        )

    for column in sorted(date_columns, key=rank_column):
        if column in columns.instants:
            axis = _read_instants(columns.instants[column], column)
        elif column in columns.texts:
            axis = read_dates(columns.texts[column], column, date_format)
        else:
            axis = read_compact_dates(columns.numbers[column], column)
        if axis:
            yield axis


def _read_instants(instants: pd.Index, column: int) -> TimeAxis | None:
    if pd.isna(start := instants.min()):
        return None
    origin = start if isinstance(start, pd.Timestamp) else None
    return TimeAxis(convert_to_seconds(instants, start), [TimeField(column, "instant")], origin)


def _add_time_of_day(
    axis: TimeAxis,
    columns: TypedColumns,
    clock_columns: list[int],
    numbers: dict[int, ndarray],
    is_required: bool,
) -> TimeAxis:
    """If `axis` has whole days, add a column of times of day, or hours, minutes and seconds."""
    if axis.origin is None or axis.origin != axis.origin.normalize():
        return axis
    if np.any(axis.times % SECONDS_PER_DAY > 0):
        return axis
    if clock_columns:
        seconds = parse_times_of_day(columns.texts[clock_columns[0]])
        field = TimeField(clock_columns[0], "time of day")
        if is_required or _has_repeats(axis.times) or np.isfinite(seconds).all():
            return _append_field(axis, field, seconds, SECONDS_PER_DAY)
        return axis
    if field_of_intervals := _find_interval_field(axis, columns, numbers):
        seconds = numbers[field_of_intervals.column] * field_of_intervals.unit
        return replace(axis, times=axis.times + seconds, fields=[*axis.fields, field_of_intervals])
    for component, unit in CLOCK_UNITS.items():
        # Where times do not repeat, "hour" or "min" is more likely a measurement.
        if not (is_required or _has_repeats(axis.times)):
            break
        column = _find_clock_column(axis, columns, numbers, component, is_required)
        if column is None:
            break
        values = numbers[column]
        if not fits_component(values, component):
            seconds = values // 100 * 3600 + values % 100 * 60
            return _append_field(axis, TimeField(column, "hhmm"), seconds, SECONDS_PER_DAY)
        field = TimeField(column, component, unit=unit)
        axis = _append_field(axis, field, values * unit, CLOCK_PERIODS[component])
    return axis


def _find_interval_field(
    axis: TimeAxis, columns: TypedColumns, numbers: dict[int, ndarray]
) -> TimeField | None:
    """Find a column that numbers the equal intervals of each day of `axis`, from 0 or 1."""
    for column, values in numbers.items():
        if INTERVAL_WORDS.isdisjoint(split_name(columns.names[column])) or np.any(values % 1):
            continue
        first = values.min()
        # The median ignores partial days, and those with a daylight-saving transition.
        count = pd.Series(values).groupby(axis.times).max().median() - first + 1
        if first in (0, 1) and count in INTERVALS_PER_DAY and _has_repeats(axis.times):
            unit = SECONDS_PER_DAY / count
            return TimeField(column, "hour", unit=unit, offset=first * unit)
    return None


def _has_repeats(times: ndarray) -> bool:
    return bool(np.mean(np.diff(np.sort(times), prepend=np.nan) == 0) > 0.25)


def _find_clock_column(
    axis: TimeAxis,
    columns: TypedColumns,
    numbers: dict[int, ndarray],
    component: str,
    is_required: bool,
) -> int | None:
    """Find `component` by its name, or else as the next column that cycles as a clock does."""
    unused = [column for column in numbers if column not in axis.columns]
    for column in unused:
        name = columns.names[column]
        is_named = find_component(name) == component or (
            component == "hour" and split_name(name)[-1:] in (["time"], ["hour"])
        )
        if is_named and _fits_clock(numbers[column], component):
            return column
    following = [column for column in unused if column > axis.columns[-1]]
    for column in (unused if is_required else following)[:3]:
        values = numbers[column]
        if is_required and _fits_clock(values, component):
            return column
        # A named column that counts to 24 or less may number stations instead.
        may_be_clock = not columns.names[column] or np.max(values) >= NOON_HHMM
        may_be_clock &= not is_entity_name(columns.names[column])
        if may_be_clock and _fits_clock(values, component) and _is_cyclic(values, axis.times):
            return column
    return None


def _fits_clock(values: ndarray, component: str) -> bool:
    if fits_component(values, component):
        return True
    present = values[np.isfinite(values)]
    is_hhmm = (present >= 0) & (present <= 2400) & (present % 100 < 60) & (present % 1 == 0)
    return component == "hour" and bool(is_hhmm.all() and present.max(initial=0) >= 100)


def _is_cyclic(values: ndarray, times: ndarray) -> bool:
    """Return whether `values` rise within each of the `times`, over half of a day or more."""
    steps = np.diff(values)[np.diff(times) == 0]
    steps = steps[steps != 0]
    is_rising = len(steps) > 0 and np.mean(steps > 0) >= MIN_MONOTONIC_FRACTION
    return bool(is_rising and np.ptp(values) >= 12)


def _append_field(axis: TimeAxis, field: TimeField, seconds: ndarray, period: float) -> TimeAxis:
    if np.nanmax(seconds) == period:
        field = replace(field, offset=float(np.nanmin(seconds)))
    return replace(axis, times=axis.times + seconds, fields=[*axis.fields, field])


def _find_numeric_times(
    columns: TypedColumns, numbers: dict[int, ndarray], is_required: bool
) -> TimeAxis | None:
    """Find an ordered column with the name of a time. A temperature `T` is not ordered."""
    for column, values in numbers.items():
        name = columns.names[column]
        present_count = np.isfinite(values).sum()
        if not (is_required or is_time_name(name)) or present_count < max(len(values) / 2, 2):
            continue
        if not is_required and present_count < len(values) and is_temperature_name(name):
            continue  # A warming curve is ordered too, but a clock has no gaps.
        may_be_date = is_required or is_date_name(name)
        if may_be_date and (
            axis := read_epoch_times(values, column) or read_serial_dates(values, column, name)
        ):
            return axis
        is_year = find_component(name) == "year" and fits_component(values, "year")
        if is_required or is_year or is_ordered(values):
            return TimeAxis(values.copy(), [TimeField(column, "number")])
    return None


def is_ordered(values: ndarray) -> bool:
    """Return whether `values` are nearly monotonic, or count up with restarts as in a panel."""
    steps = np.diff(values[np.isfinite(values)])
    if not steps.any():
        return False
    if max(np.mean(steps > 0), np.mean(steps < 0)) >= MIN_MONOTONIC_FRACTION:
        return True
    steps = steps[steps != 0]
    is_typical = np.isclose(steps, np.median(steps))
    is_rising = np.mean(steps > 0) >= 0.75
    is_complete = np.isfinite(values).all()
    return bool(is_complete and is_rising and is_typical.mean() >= MIN_REPEATED_STEP_FRACTION)
