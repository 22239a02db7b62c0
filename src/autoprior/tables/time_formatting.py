"""Writes new times in the notation of a table's own time columns."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from .cells import normalize_cell, sample_cells
from .dates import SUFFIX_PATTERN, TIME_OF_DAY_PATTERN
from .structure import TypedColumns
from .time_axis import (
    EPOCH,
    SECONDS_PER_DAY,
    SECONDS_PER_YEAR,
    SERIAL_EPOCH,
    TimeAxis,
    TimeField,
    convert_to_seconds,
    convert_to_timestamps,
)

SECONDS_PER_MONTH = SECONDS_PER_YEAR / 12
MONTH_TOLERANCE = 0.1
"""A step within this fraction of a whole number of months is in calendar months."""
DAY_TOLERANCE = 0.05
"""A step within this fraction of a whole number of days is in days, despite daylight saving."""
MIN_WHOLE_SECOND_STEP = 10
"""In seconds. With shorter steps, new times are not rounded to seconds."""
CALENDAR_ATTRIBUTES = {
    "year": "year",
    "month": "month",
    "day": "day",
    "day of year": "day_of_year",
    "hour": "hour",
    "minute": "minute",
    "weekday": "day_of_week",
    "quarter": "quarter",
}
"""The attribute of a DatetimeIndex for each component."""
_ISO_PATTERN = re.compile(r"\d{4}-\d\d(?:-\d\d(?:([T ])\d\d(?::\d\d){0,2}(?:\.\d+)?)?)?")


def shift_timestamps(starts: pd.DatetimeIndex, offsets: ndarray, step: float) -> pd.DatetimeIndex:
    """Return `starts` plus `offsets` in seconds, in the calendar unit that `step` suggests."""
    months = step / SECONDS_PER_MONTH
    days = step / SECONDS_PER_DAY
    if round(months) >= 1 and abs(months - round(months)) < MONTH_TOLERANCE:
        shifted = []
        for start, offset in zip(starts, offsets.tolist(), strict=True):
            timestamp = start + pd.DateOffset(months=round(offset / SECONDS_PER_MONTH))
            shifted.append(timestamp + pd.offsets.MonthEnd(0) if start.is_month_end else timestamp)
        return pd.DatetimeIndex(shifted)
    if round(days) >= 1 and abs(days - round(days)) < DAY_TOLERANCE:
        whole_days = np.rint(offsets / SECONDS_PER_DAY) * SECONDS_PER_DAY
        wall_times = convert_to_timestamps(whole_days, starts.tz_localize(None))
        return wall_times.tz_localize(starts.tz, np.ones(len(starts), bool), "shift_forward")
    return convert_to_timestamps(
        np.rint(offsets) if step >= MIN_WHOLE_SECOND_STEP else offsets, starts
    )


def format_times(
    columns: TypedColumns, axis: TimeAxis, timestamps: pd.DatetimeIndex, templates: ndarray
) -> dict[int, Any]:
    """Return the cells of each column of `axis` for `timestamps`.

    `templates` has the row whose notation each new cell copies. Cells are a list for a text column,
    an array for a numeric one, and an index for one with a time type.
    """
    total_offset = sum(field.offset for field in axis.fields)
    shifted = timestamps - pd.Timedelta(seconds=total_offset)
    wall_times = shifted.tz_localize(None)
    has_clock_field = any(f.kind in ("time of day", "hhmm", "hour") for f in axis.fields)
    dates = shifted.normalize() if has_clock_field else shifted
    remainder = convert_to_seconds(wall_times, wall_times.normalize())
    cells: dict[int, Any] = {}
    for field in axis.fields:
        column = field.column
        if field.kind == "instant":
            cells[column] = dates
        elif field.kind == "epoch":
            cells[column] = convert_to_seconds(wall_times, EPOCH) / field.unit
        elif field.kind == "serial date":
            cells[column] = SERIAL_EPOCH + convert_to_seconds(wall_times, EPOCH) / SECONDS_PER_DAY
        elif field.kind == "compact date":
            cells[column] = dates.strftime(field.date_format).astype(float).to_numpy()
        elif field.kind == "date":
            examples = list(map(normalize_cell, columns.texts[column].take(templates).to_pylist()))
            cells[column] = _format_dates(
                dates, field, examples, sample_cells(columns.texts[column])
            )
        elif field.kind == "time of day":
            examples = list(map(normalize_cell, columns.texts[column].take(templates).to_pylist()))
            seconds = (remainder + field.offset).tolist()
            cells[column] = list(map(_format_time_of_day, seconds, examples, strict=True))
        elif field.kind == "hhmm":
            hours, seconds = np.divmod(remainder + field.offset, 3600)
            cells[column] = 100 * hours + seconds // 60
        elif field.kind in ("hour", "minute", "second"):
            count = remainder / field.unit if field is axis.fields[-1] else remainder // field.unit
            remainder = remainder - count * field.unit
            cells[column] = count + field.offset / field.unit
        else:
            cells[column] = np.array(getattr(dates, CALENDAR_ATTRIBUTES[field.kind]), float)
            if field.kind == "day of year" and not has_clock_field:
                cells[column] += remainder / SECONDS_PER_DAY
    return cells


def _format_dates(
    dates: pd.DatetimeIndex, field: TimeField, examples: Sequence[str], sample: Sequence[str]
) -> list[str]:
    """Copy the notation of `examples`, with their zone's name or the length of their interval."""
    match = re.search(SUFFIX_PATTERN, examples[0])
    if not match or "%Z" in (field.date_format or ""):
        return _format_instants(dates, field, examples, sample)
    starts = [re.sub(SUFFIX_PATTERN, r"\1", example) for example in examples]
    suffixes = [
        example.removeprefix(start) for example, start in zip(examples, starts, strict=True)
    ]
    if match["end"]:
        limits = pd.to_datetime(
            [starts[0], match["end"]], format=field.date_format, errors="coerce"
        )
        if not limits.hasnans:
            ends = _format_instants(dates + (limits[1] - limits[0]), field, starts, sample)
            suffixes = [match["separator"] + end for end in ends]
    texts = _format_instants(dates, field, starts, sample)
    return [text + suffix for text, suffix in zip(texts, suffixes, strict=True)]


def _format_instants(
    dates: pd.DatetimeIndex, field: TimeField, examples: Sequence[str], sample: Sequence[str]
) -> list[str]:
    if field.date_format == "ISO8601":
        return list(map(_format_iso_date, dates, examples, strict=True))
    if "%q" in (field.date_format or ""):
        return dates.to_period("Q").strftime(field.date_format).tolist()
    texts = dates.strftime(field.date_format)
    if any(re.search(r"(?<![\d:.])\d[/. -]", cell) for cell in sample):  # 1/3/2024
        texts = texts.str.replace(r"(?<![\d:])0(\d[/.-])(?=\d)", r"\1", regex=True)
    if any(re.search(r" \d:", cell) for cell in sample):  # 9:30
        texts = texts.str.replace(r" 0(\d:)", r" \1", regex=True)
    return texts.tolist()


def _format_iso_date(timestamp: pd.Timestamp, example: str) -> str:
    """Copy the separator, precision and UTC offset of `example`."""
    match = _ISO_PATTERN.match(example)
    length = match.end() if match else len("2024-01-31 12:00:00")
    time_zone = example[length:] if match else ""
    if time_zone and timestamp.tz:
        timestamp = timestamp.tz_convert(pd.Timestamp(example).tz)
    if length <= len("2024-01-31") and timestamp != timestamp.normalize():
        length = len("2024-01-31 12:00:00")
    separator = match[1] if match and match[1] else " "
    return timestamp.tz_localize(None).isoformat(separator, "nanoseconds")[:length] + time_zone


def _format_time_of_day(seconds: float, example: str) -> str:
    """Copy the separator, precision and 12- or 24-hour notation of `example`."""
    match = TIME_OF_DAY_PATTERN.fullmatch(example) or TIME_OF_DAY_PATTERN.fullmatch("00:00:00")
    assert match
    minutes, second = divmod(seconds, 60)
    hour, minute = divmod(int(minutes), 60)
    suffix = ""
    if match["meridiem"]:
        suffix = " AM" if hour % 24 < 12 else " PM"
        hour = (hour - 1) % 12 + 1
    parts = [f"{hour:0{len(match['hour'])}}", f"{minute:02}"]
    if match["second"]:
        parts.append(f"{second:012.9f}"[: len(match["second"])])
    return match.string[match.end("hour")].join(parts) + suffix
