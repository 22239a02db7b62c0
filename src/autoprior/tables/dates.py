"""Parses dates and times of day in text, choosing the format that gives the most regular times."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy import ndarray
from pandas.tseries.api import guess_datetime_format

from ..errors import InputError
from .cells import (
    TextColumn,
    find_missing_tokens,
    is_missing_token,
    iterate_chunks,
    normalize_cell,
    sample_cells,
)
from .time_axis import TimeAxis, TimeField, convert_to_seconds

TWO_DIGIT_YEAR_FORMATS = (
    *("%d/%m/%y", "%m/%d/%y", "%y/%m/%d"),
    *("%d.%m.%y", "%y.%m.%d"),
    *("%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%d-%b-%y"),
)
TIME_OF_DAY_PATTERN = re.compile(
    r"(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<meridiem>[AaPp][Mm])?"
)
_COMPACT_PATTERN = re.compile(r"[12]\d{7}(?P<separator>[:_T -])(?P<clock>\d{4}|\d{6})(?P<zone>Z?)")
_PERIOD_FORMATS = {
    r"[12]\d{3}M[01]\d": "%YM%m",
    r"[12]\d{3}-M[01]\d": "%Y-M%m",
    r"[12]\d{3}Q[1-4]": "%YQ%q",
    r"[12]\d{3}-Q[1-4]": "%Y-Q%q",
    r"[12]\d{3} Q[1-4]": "%Y Q%q",
    r"Q[1-4] [12]\d{3}": "Q%q %Y",
    r"[01]\d/[12]\d{3}": "%m/%Y",
    r"[12]\d{3} (?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)": "%Y %b",
    r"[12]\d{9}:\d\d": "%Y%m%d%H:%M",
}
"""Formats that pandas does not guess, by pattern. As in `pandas.Period`, %q is the quarter."""
_DATE_PATTERN = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"  # 2024-01-31, 31/1/24
    r"|^\d{4}-\d\d$"  # 2024-01
    r"|^[12]\d{7}[:_T -]\d\d:?\d\d"  # 20240131:1200
    r"|\d.*\b[^\W\d]{3,9}\b.*\d\d"  # 31 Jan 24
    r"|^[^\W\d]{3,9}\b.*\d{4}"  # January 31, 2024
    rf"|^(?:{'|'.join(_PERIOD_FORMATS)})$"
)
SUFFIX_PATTERN = (
    r"(?P<time>:\d\d(?:\.\d+)?(?: ?[AP]M)?)"
    r"(?:(?P<zone> \(?[A-Z]{2,4}[TC]\)?)|(?P<separator> - | ?/ ?)(?P<end>\d.*[ T]\d.*))$"
)
"""The end of a time, followed by the name of a zone or by the end of an interval."""
PATTERN_SAMPLE_SIZE = 50
MAX_DATE_LENGTH = 100
"""Longer cells are not dates. The limit also bounds the backtracking of `_DATE_PATTERN`."""
MIN_MATCH_FRACTION = 0.6
"""Fraction of sampled cells that must match a pattern for their column to be parsed as times."""
MIN_PARSED_FRACTION = 0.9
"""Fraction of rows that must have a valid time."""


def is_date(cell: str) -> bool:
    """Return whether `cell` has the form of a date."""
    return len(cell) <= MAX_DATE_LENGTH and bool(_DATE_PATTERN.search(normalize_cell(cell)))


def classify_cells(cells: list[str]) -> str | None:
    """Return "time of day" or "date" if most of the `cells` that are not missing are that."""
    present = [normalize_cell(cell) for cell in cells if not is_missing_token(cell)]
    min_count = MIN_MATCH_FRACTION * len(present)
    if sum(bool(TIME_OF_DAY_PATTERN.fullmatch(cell)) for cell in present) > min_count:
        # 01.02.24 has both forms, but as a time of day its seconds would rarely be a year.
        is_dotted_date = all(re.fullmatch(r"\d\d?\.(0[1-9]|1[0-2])\.\d\d", c) for c in present)
        return "date" if is_dotted_date else "time of day"
    return "date" if sum(map(is_date, present)) > min_count else None


def classify_column(column: TextColumn) -> str | None:
    """Return `classify_cells` of a sample of `column`."""
    return classify_cells(sample_cells(column, PATTERN_SAMPLE_SIZE))


def parse_time_of_day(cell: str) -> float:
    """Return the seconds since midnight of a time such as "1:30 PM", or NaN for other text."""
    match = TIME_OF_DAY_PATTERN.fullmatch(normalize_cell(cell))
    if not match:
        return np.nan
    hour = int(match["hour"])
    if meridiem := match["meridiem"]:
        hour = hour % 12 + (12 if meridiem.lower() == "pm" else 0)
    return 3600 * hour + 60 * int(match["minute"]) + float(match["second"] or 0)


def parse_times_of_day(column: TextColumn) -> ndarray:
    """Return `parse_time_of_day` of each cell."""
    seconds = np.empty(len(column))
    for chunk in iterate_chunks(len(column)):
        distinct = pc.unique(column[chunk])
        parsed = np.array([parse_time_of_day(cell) for cell in distinct.to_pylist()])
        seconds[chunk] = parsed[np.asarray(pc.index_in(column[chunk], distinct))]
    return seconds


def read_dates(cells: TextColumn, column: int, date_format: str | None) -> TimeAxis | None:
    """Parse the dates in `cells`, of the column with index `column`, or return None.

    Without `date_format`, cells that do not match the main format may have a second one.

    Raises
    ------
    InputError
        If the dates do not match `date_format`, or the order of their fields is ambiguous.
    """
    example = _find_example_date(cells) or cells[len(cells) // 2].as_py().strip()
    if not date_format and re.search(SUFFIX_PATTERN, example):
        cells = pc.replace_substring_regex(cells, SUFFIX_PATTERN, r"\1")
        example = _find_example_date(cells)
    candidates = [
        axis
        for candidate_format in ([date_format] if date_format else _list_formats(example))
        if (axis := _parse_dates(cells, column, candidate_format, example))
    ]
    if len(candidates) > 1:
        candidates.sort(key=lambda axis: (*_measure_irregularity(axis.times), _measure_span(axis)))
    is_present = ~find_missing_tokens(cells)
    axis = candidates[0] if candidates else None
    if axis and not date_format:
        axis = _parse_second_format(cells, axis, is_present)
    first_cell = cells[0].as_py()
    if not axis or np.isfinite(axis.times).sum() < MIN_PARSED_FRACTION * is_present.sum() - 1:
        if date_format:
            raise InputError(
                f"dates such as {first_cell!r} do not match --date-format {date_format}"
            )
        return None
    if len(candidates) > 1 and _is_ambiguous(candidates[0].times, candidates[1].times):
        raise InputError(f"dates such as {first_cell!r} are ambiguous; give --date-format")
    return axis


def _find_example_date(column: TextColumn) -> str:
    """Return a date from the middle of `column` if there is one, or else its first date."""
    for part in (column[len(column) // 2 :][:1000], column):
        for cell in part:
            if is_date(cell.as_py()) and " 24:00" not in cell.as_py():
                return cell.as_py().strip()
    return ""


def _list_formats(example: str) -> list[str]:
    for pattern, date_format in _PERIOD_FORMATS.items():
        if re.fullmatch(pattern, example):
            return [date_format]
    if re.match(r"\d{4}-\d", example):
        return ["ISO8601"]
    if match := _COMPACT_PATTERN.fullmatch(example):
        clock = "%H%M%S"[: len(match["clock"])]
        return [f"%Y%m%d{match['separator']}{clock}{match['zone']}"]
    day_first_options = (False,) if re.match(r"\d{4}", example) else (False, True)
    with warnings.catch_warnings(action="ignore"):
        formats = [guess_datetime_format(example, dayfirst=first) for first in day_first_options]
    time_format = ""
    if ":" in example:
        time_format = " %H:%M:%S" if example.count(":") > 1 else " %H:%M"
    if re.search(r":\d\d\.\d", example):
        time_format += ".%f"
    if example.endswith(("M", "m")):
        time_format = time_format.replace("%H", "%I") + " %p"
    # pandas guesses from one cell, so it misses 12 AM and the other order of 13/01/2024.
    four_digit_formats = [date.replace("%y", "%Y") for date in TWO_DIGIT_YEAR_FORMATS]
    formats += [date + time_format for date in (*four_digit_formats, *TWO_DIGIT_YEAR_FORMATS)]
    return list(dict.fromkeys(filter(None, formats)))


def _convert_texts(texts: pd.Series, date_format: str, utc: bool) -> pd.Series:
    """Return `texts` as timestamps, or NaT. A quarter becomes its first day."""
    if "%q" in date_format:
        for quarter in range(1, 5):
            texts = texts.str.replace(f"Q{quarter}", f"M{3 * quarter - 2:02}")
        date_format = date_format.replace("Q%q", "M%m")
    return pd.to_datetime(texts, format=date_format, errors="coerce", utc=utc)


def _parse_cells(cells: TextColumn, date_format: str, origin: pd.Timestamp) -> ndarray:
    """Return seconds from `origin`. Midnight may be omitted, or be 24:00 of the previous day."""
    origin = origin if origin.tz else origin.tz_localize("UTC")
    seconds = np.empty(len(cells))
    for chunk in iterate_chunks(len(cells)):
        texts = pc.utf8_trim_whitespace(cells[chunk]).to_pandas()
        timestamps = _convert_texts(texts, date_format, utc=True)
        if timestamps.isna().any():
            days = texts.str.replace(r"[ T]24:00(:00)?$", "", regex=True)
            day_format = re.sub(r" %[HI].*", "", date_format)
            midnights = _convert_texts(days, day_format, utc=True)
            timestamps = timestamps.fillna(midnights + pd.to_timedelta(1 * (days != texts), "D"))
        seconds[chunk] = convert_to_seconds(timestamps, origin)
    return seconds


def _parse_dates(cells: TextColumn, column: int, date_format: str, example: str) -> TimeAxis | None:
    """Return None if `example` does not match `date_format`."""
    try:
        origin = _convert_texts(pd.Series([example]), date_format, utc=False).iloc[0]
    except (ValueError, re.error) as error:
        raise InputError(f"--date-format {date_format} is invalid: {error}") from None
    if pd.isna(origin):
        return None
    seconds = _parse_cells(cells, date_format, origin)
    start = np.nanmin(seconds)
    seconds -= start
    origin += pd.Timedelta(np.timedelta64(round(start * 1e6), "us"))
    return TimeAxis(seconds, [TimeField(column, "date", date_format)], origin)


def _parse_second_format(cells: TextColumn, axis: TimeAxis, is_present: ndarray) -> TimeAxis:
    """Return `axis` with the unparsed dates read in the format that continues it best."""
    rows = np.flatnonzero(np.isnan(axis.times) & is_present)
    if not len(rows) or not (example := _find_example_date(remaining := cells.take(rows))):
        return axis
    best_times = axis.times
    for date_format in _list_formats(example):
        times = axis.times.copy()
        times[rows] = _parse_cells(remaining, date_format, axis.origin)
        best_times = min(best_times, times, key=_measure_irregularity)
    return replace(axis, times=best_times)


def _measure_span(axis: TimeAxis) -> float:
    return float(np.nanmax(axis.times))


def _measure_irregularity(times: ndarray) -> tuple[int, float]:
    """Return the number of invalid times, and the total variation in median steps."""
    steps = np.diff(times[np.isfinite(times)])
    steps = np.abs(steps[steps != 0])
    variation = round(steps.sum() / np.median(steps)) if len(steps) else 0
    return int(np.isnan(times).sum()), variation


def _is_ambiguous(first: ndarray, second: ndarray) -> bool:
    """Return whether two parses are equally regular but order the rows differently."""
    if _measure_irregularity(first) != _measure_irregularity(second):
        return False
    return not np.array_equal(np.argsort(first, kind="stable"), np.argsort(second, kind="stable"))
