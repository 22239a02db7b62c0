"""Reads dates from numbers: 202401311230, Unix times, and year, month and day in columns."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy import ndarray

from .cells import iterate_chunks, sample_indices
from .column_names import find_component, split_name
from .time_axis import SECONDS_PER_DAY, SERIAL_EPOCH, TimeAxis, TimeField, build_epoch_axis
from .time_grid import estimate_step

COMPONENT_RANGES = {
    "year": (1700, 2200),
    "month": (1, 12),
    "day": (1, 31),
    "day of year": (0, 367),
    "hour": (0, 24),
    "minute": (0, 60),
    "second": (0, 60),
    "weekday": (0, 7),
    "week": (0, 53),
    "quarter": (1, 4),
}
COMPACT_FORMATS = {
    6: "%Y%m",
    8: "%Y%m%d",
    10: "%Y%m%d%H",
    12: "%Y%m%d%H%M",
    14: "%Y%m%d%H%M%S",
}
"""By number of digits."""
EPOCH_RANGE = (3e8, 4.2e9)
"""Unix times from 1979 to 2103, in seconds."""
EPOCH_UNITS = (1.0, 1e-3, 1e-6, 1e-9)
SERIAL_RANGE = (25_000, 60_000)
"""Serial dates from 1968 to 2064."""
NOMINAL_YEARS = (2001, 2000)
"""Dates without a year get the first, or the second if they include 29 February."""
MIN_VALID_FRACTION = 0.9
"""Fraction of the numbers of a column that must be valid for it to be part of a date."""


def fits_component(values: ndarray, component: str) -> bool:
    """Return whether a sample of `values` lies in the range of `component`."""
    sample = values[sample_indices(len(values))]
    sample = sample[np.isfinite(sample)]
    lower, upper = COMPONENT_RANGES[component]
    is_valid = (lower <= sample) & (sample <= upper)
    if component not in ("day of year", "hour", "second"):
        is_valid &= sample % 1 == 0
    return bool(len(sample) and is_valid.mean() >= MIN_VALID_FRACTION)


def _compose_days(year: ndarray, month: ndarray | int, day: ndarray | int) -> ndarray:
    """Return days since 1970, with NaN for a date that does not exist."""
    is_valid = (year >= COMPONENT_RANGES["year"][0]) & (year <= COMPONENT_RANGES["year"][1])
    is_valid &= (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(is_valid, (year - 1970) * 12 + month - 1, 0).astype(int).astype("M8[M]")
    days = months.astype("M8[D]").astype(int) + day - 1.0
    is_valid &= days < (months + np.timedelta64(1, "M")).astype("M8[D]").astype(int)
    return np.where(is_valid, days, np.nan)


def _parse_compact_numbers(values: ndarray, digit_count: int) -> ndarray:
    """Return seconds since 1970, with NaN for a number that is not a date."""
    padded = values * 10.0 ** (14 - digit_count)
    month, day, hour, minute, second = (padded // 10**power % 100 for power in (8, 6, 4, 2, 0))
    days = _compose_days(padded // 10**10, month, day if digit_count > 6 else 1)
    is_valid = (hour <= 24) & (minute < 60) & (second < 60) & (values % 1 == 0)
    return np.where(is_valid, days * SECONDS_PER_DAY + hour * 3600 + minute * 60 + second, np.nan)


def find_compact_format(values: ndarray) -> int | None:
    """Return the key in `COMPACT_FORMATS` under which a sample of `values` are all dates."""
    sample = values[sample_indices(len(values))]
    sample = sample[np.isfinite(sample)]
    digit_count = len(f"{np.median(sample):.0f}") if len(sample) else 0
    if digit_count not in COMPACT_FORMATS:
        return None
    invalid_count = np.isnan(_parse_compact_numbers(sample, digit_count)).sum()
    return digit_count if invalid_count <= len(sample) // 100 else None


def read_compact_dates(values: ndarray, column: int) -> TimeAxis | None:
    """Read numbers such as 20240131 or 202401311230, or return None if they are not dates."""
    if not (digit_count := find_compact_format(values)):
        return None
    seconds = np.empty(len(values))
    for chunk in iterate_chunks(len(values)):
        seconds[chunk] = _parse_compact_numbers(values[chunk], digit_count)
    field = TimeField(column, "compact date", COMPACT_FORMATS[digit_count])
    return build_epoch_axis(seconds, [field])


def read_epoch_times(values: ndarray, column: int) -> TimeAxis | None:
    """Read Unix times in any of `EPOCH_UNITS`, or return None if `values` are out of range."""
    for unit in EPOCH_UNITS:
        if EPOCH_RANGE[0] < np.nanmin(values) * unit <= np.nanmax(values) * unit < EPOCH_RANGE[1]:
            return build_epoch_axis(values * unit, [TimeField(column, "epoch", unit=unit)])
    return None


def read_serial_dates(values: ndarray, column: int, name: str) -> TimeAxis | None:
    """Read a spreadsheet's days since 1899, if `name` or a step such as 1/24 implies that unit."""
    if not SERIAL_RANGE[0] < np.nanmin(values) <= np.nanmax(values) < SERIAL_RANGE[1]:
        return None
    step = estimate_step(np.sort(values[np.isfinite(values)]))
    step_minutes = step * SECONDS_PER_DAY / 60
    is_whole_minutes = round(step_minutes) >= 1 and 60 * abs(step_minutes - round(step_minutes)) < 1
    is_decimal_step = np.isclose(step, round(step, 3), rtol=0, atol=1e-6)
    is_named = not {"date", "datetime"}.isdisjoint(split_name(name))
    if not is_whole_minutes or (is_decimal_step and not is_named):
        return None
    seconds = np.rint((values - SERIAL_EPOCH) * SECONDS_PER_DAY)
    return build_epoch_axis(seconds, [TimeField(column, "serial date")])


def read_date_components(names: Sequence[str], numbers: Mapping[int, ndarray]) -> TimeAxis | None:
    """Read a year with a month and day, or with a day of the year: by name, or else by position."""
    columns: dict[str, int] = {}
    for column, values in numbers.items():
        component = find_component(names[column])
        if component == "day" and np.nanmax(values, initial=0) > COMPONENT_RANGES["day"][1]:
            component = "day of year"
        if component and fits_component(values, component):
            columns.setdefault(component, column)
    for layout in (
        ("year", "month", "day"),
        ("year", "day of year"),
        ("year", "month"),
        ("year", "quarter"),
    ):
        if all(component in columns for component in layout):
            return _compose_axis({component: columns[component] for component in layout}, numbers)
    for layout in (("year", "month", "day"), ("year", "day of year")):
        leading = dict(zip(layout, numbers, strict=False))
        is_unnamed = len(layout) == 3 or not any(names)
        if is_unnamed and _are_leading_components(leading, len(layout), numbers):
            return _compose_axis(leading, numbers)
    return _read_dates_without_year(names, numbers)


def _read_dates_without_year(
    names: Sequence[str], numbers: Mapping[int, ndarray]
) -> TimeAxis | None:
    """Read a month and day, or a day of the year, if they stay within one year."""
    columns = {find_component(names[column]): column for column in reversed(list(numbers))}
    for layout in (("month", "day"), ("day of year",)):
        if not all(c in columns and fits_component(numbers[columns[c]], c) for c in layout):
            continue
        for year in NOMINAL_YEARS:
            axis = _compose_axis({c: columns[c] for c in layout}, numbers, year)
            if axis and (np.diff(axis.times) >= 0).all():
                return axis
    return None


def _are_leading_components(
    columns: Mapping[str, int], count: int, numbers: Mapping[int, ndarray]
) -> bool:
    """Return whether `columns` are `count` adjacent integer columns that mostly keep their year."""
    if len(columns) < count or max(columns.values()) - columns["year"] != count - 1:
        return False
    for component, column in columns.items():
        if not fits_component(numbers[column], component) or np.any(numbers[column] % 1 != 0):
            return False
    return bool(np.mean(np.diff(numbers[columns["year"]], prepend=0) == 0) >= 0.5)


def _compose_axis(
    columns: Mapping[str, int], numbers: Mapping[int, ndarray], nominal_year: int = 0
) -> TimeAxis | None:
    seconds = np.empty(len(next(iter(numbers.values()))))
    for chunk in iterate_chunks(len(seconds)):
        parts = {component: numbers[column][chunk] for component, column in columns.items()}
        years = parts.get("year", np.full(len(seconds[chunk]), nominal_year))
        months = parts.get("month", 3 * parts.get("quarter", 1) - 2)
        days = _compose_days(years, months, parts.get("day", 1))
        seconds[chunk] = (days + parts.get("day of year", 1) - 1) * SECONDS_PER_DAY
    if np.isfinite(seconds).mean() < MIN_VALID_FRACTION:
        return None
    fields = [TimeField(column, component) for component, column in columns.items()]
    return build_epoch_axis(seconds, fields)
