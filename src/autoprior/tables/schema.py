"""What was inferred about a table, as a value that is printed and returned with results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

MAX_LISTED_NAMES = 20
_STEP_UNITS = {"d": 86400, "h": 3600, "min": 60}


class ColumnRole(StrEnum):
    """What a column is for. Only measurements are modelled and rewritten."""

    MEASUREMENT = "measurement"
    TIME = "time"
    GROUP = "group"
    CALENDAR = "calendar"
    IDENTIFIER = "identifier"
    FLAG = "flag"
    CONSTANT = "constant"
    TEXT = "text"
    FORMULA = "formula"
    IGNORED = "ignored"


@dataclass(frozen=True)
class ColumnSchema:
    """One column or index level of a table.

    Attributes
    ----------
    name : str
        Its name, or "column N" (from 1) if it has none.
    role : ColumnRole
    missing_count : int
        Number of missing cells of a measurement, sentinels included.
    column_type : str or None
        For a measurement: continuous, circular, cumulative, categorical or zero-inflated.
    """

    name: str
    role: ColumnRole
    missing_count: int = 0
    column_type: str | None = None


@dataclass(frozen=True)
class TableSchema:
    """How a table is read. `str(schema)` is the text that `autoprior inspect` prints.

    Attributes
    ----------
    columns : tuple of ColumnSchema
        In the table's order, followed by the levels of a pandas index.
    row_count : int
        Number of data rows.
    header_row_count, footer_row_count : int
        Number of non-blank lines before and after the data rows.
    time_format : str or None
        How the time columns are read, such as "%y/%m/%d %H:%M" or "year, day of year, hour".
    start, end : datetime, float or None
        The earliest and latest time: local datetimes, or numbers if the table has no dates.
    step : timedelta, float or None
        The sampling interval: the median over the series. A number if times have no known unit.
    timezone : str or None
        The zone whose daylight-saving rules apply to the times.
    series_count : int
        Number of series into which the rows are grouped.
    absent_row_count : int
        Number of sampling instants without a row.
    inserted_row_count : int
        Number of rows that `insert_rows` added. They are included in `row_count`.
    clock_warning : str or None
        Why the absent rows may not be real.
    sentinels : tuple of float
        The numbers that were read as missing values, whether declared or inferred.
    suspected_sentinel : float or None
        An undeclared number that looks like a sentinel. `fill` and `denoise` refuse such a table.
    notes : tuple of str
        Corrections that were applied to the times, and rows that were left out.
    column_time_range : (str, str) or None
        In a wide table, which has a series in each row, the names of the first and last time.
    """

    columns: tuple[ColumnSchema, ...]
    row_count: int
    header_row_count: int = 0
    footer_row_count: int = 0
    time_format: str | None = None
    start: datetime | float | None = None
    end: datetime | float | None = None
    step: timedelta | float | None = None
    timezone: str | None = None
    series_count: int = 1
    absent_row_count: int = 0
    inserted_row_count: int = 0
    clock_warning: str | None = None
    sentinels: tuple[float, ...] = ()
    suspected_sentinel: float | None = None
    notes: tuple[str, ...] = ()
    column_time_range: tuple[str, str] | None = None

    @property
    def roles(self) -> dict[str, ColumnRole]:
        """The role of each column, by name."""
        return {column.name: column.role for column in self.columns}

    @property
    def time_columns(self) -> list[str]:
        """The names of the columns that give each row's time."""
        return self._list_names(ColumnRole.TIME)

    @property
    def group_columns(self) -> list[str]:
        """The names of the columns that separate the series."""
        return self._list_names(ColumnRole.GROUP)

    @property
    def measurement_columns(self) -> list[str]:
        """The names of the columns that are modelled."""
        return self._list_names(ColumnRole.MEASUREMENT)

    def _list_names(self, role: ColumnRole) -> list[str]:
        return [column.name for column in self.columns if column.role == role]

    def __str__(self) -> str:
        lines = [self._describe_rows(), *self._describe_times(), *self._describe_columns()]
        if self.sentinels:
            lines.append(f"Sentinels: {', '.join(f'{value:g}' for value in self.sentinels)}")
        if self.suspected_sentinel is not None:
            lines.append(f"Suspected sentinel: {self.suspected_sentinel:g}; see --missing")
        return "\n".join([*lines, *self.notes])

    def _describe_rows(self) -> str:
        counts = {
            "inserted": self.inserted_row_count,
            "header": self.header_row_count,
            "footer": self.footer_row_count,
        }
        details = [f"{label}: {count:,}" for label, count in counts.items() if count]
        return "; ".join([f"Rows: {self.row_count:,}", *details])

    def _describe_times(self) -> Iterator[str]:
        if self.column_time_range:
            yield f"Time: the names of the columns; {' to '.join(self.column_time_range)}"
            yield f"Series: {self.series_count:,}, one in each row"
            return
        if self.start is None:
            yield "Time: none; rows are evenly spaced"
        else:
            source = _join_names(self.time_columns) or "given"
            if self.time_format:
                source += f" ({self.time_format})"
            parts = [source, f"{_format_time(self.start)} to {_format_time(self.end)}"]
            if self.step is not None:
                parts.append(f"step {_format_step(self.step)}")
            if self.timezone:
                parts.append(f"zone {self.timezone}")
            yield f"Time: {'; '.join(parts)}"
        if self.clock_warning:
            yield f"Check the times: {self.clock_warning}."
        elif self.absent_row_count:
            yield (
                f"The times skip {self.absent_row_count:,} rows, which count as missing;"
                " fill --insert-rows adds them."
            )
        if self.series_count > 1 or self.group_columns:
            key = _join_names(self.group_columns) or "the order of rows with the same time"
            yield f"Series: {self.series_count:,}, by {key}"

    def _describe_columns(self) -> Iterator[str]:
        measurements = defaultdict(list)
        unchanged = defaultdict(list)
        for column in self.columns:
            if column.role == ColumnRole.MEASUREMENT:
                suffix = f" ({column.missing_count:,} missing)" if column.missing_count else ""
                measurements[column.column_type].append(column.name + suffix)
            elif column.role not in (ColumnRole.TIME, ColumnRole.GROUP):
                unchanged[column.role].append(column.name)
        for column_type, names in measurements.items():
            label = "by time" if self.column_time_range else column_type or "empty"
            yield f"Measurements, {label}: {_join_names(names)}"
        for role, names in unchanged.items():
            yield f"Unchanged, {role}: {_join_names(names)}"


def _join_names(names: Sequence[str]) -> str:
    text = ", ".join(names[:MAX_LISTED_NAMES])
    if len(names) > MAX_LISTED_NAMES:
        text += f" and {len(names) - MAX_LISTED_NAMES:,} more"
    return text


def _format_time(time: datetime | float | None) -> str:
    return time.isoformat(" ", "seconds") if isinstance(time, datetime) else f"{time:.12g}"


def _format_step(step: timedelta | float) -> str:
    if not isinstance(step, timedelta):
        return f"{step:.6g}"
    seconds = step.total_seconds()
    for unit, length in _STEP_UNITS.items():
        if seconds >= length and seconds % length == 0:
            return f"{seconds / length:g} {unit}"
    return f"{seconds:.6g} s"
