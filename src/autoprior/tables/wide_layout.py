"""Recognizes wide tables, which have a series in each row and a time in each column's name."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from .column_names import MIN_TIME_COLUMN_COUNT, parse_year_name
from .dates import is_date, read_dates
from .schema import ColumnRole, TableSchema
from .structure import TypedColumns


def find_column_times(
    columns: TypedColumns, roles: Mapping[int, ColumnRole], date_format: str | None
) -> dict[int, float] | None:
    """Return the time of each column of a wide table by column index, or None for another table.

    A wide table has labelled rows, and most of its numeric columns are named by distinct times.
    Those are years, or else seconds from the first date. Columns in `roles` are not used, unless
    they are measurements.
    """
    names = {
        column: columns.names[column].strip()
        for column in columns.numbers
        if column not in columns.read_only
        and roles.get(column, ColumnRole.MEASUREMENT) == ColumnRole.MEASUREMENT
    }
    times = {c: float(year) for c, name in names.items() if (year := parse_year_name(name))}
    dates = {column: name for column, name in names.items() if is_date(name)}
    if not columns.texts or max(len(times), len(dates)) < MIN_TIME_COLUMN_COUNT:
        return None
    if len(dates) > len(times):
        axis = read_dates(pa.array(dates.values()), 0, date_format)
        if not axis or np.isnan(axis.times).any():
            return None
        times = dict(zip(dates, axis.times.tolist(), strict=True))
    steps = np.diff(list(times.values()))
    is_monotonic = (steps > 0).all() or (steps < 0).all()
    return times if is_monotonic and len(times) > len(names) / 2 else None


def describe_wide_layout(
    schema: TableSchema, names: list[str], column_times: Mapping[int, float]
) -> TableSchema:
    """Return `schema` with a series for each row, and the range of the times in `names`."""
    ordered = sorted(column_times, key=column_times.__getitem__)
    time_range = names[ordered[0]], names[ordered[-1]]
    return replace(schema, series_count=schema.row_count, column_time_range=time_range)
