"""Converts a user's table or array to a `NumericTable`, and results back to its type."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from ..core.arrays import SignalLayout, is_instance, to_numpy
from ..errors import InputError
from ..runtime.settings import Options
from ..tables.array_tables import build_array_table
from ..tables.column_types import ColumnProfile, infer_column_profile
from ..tables.frames import Frame
from ..tables.overrides import SchemaOptions, SchemaOverrides
from ..tables.schema import TableSchema
from ..tables.sentinels import convert_sentinels, refuse_sentinel
from ..tables.structure import NumericTable, TypedColumns, gather_columns
from ..tables.time_grid import check_times

logger = logging.getLogger(__name__)

COMMAND_SENTINEL_ADVICE = "give --missing {0:g} to treat it as a gap, or --missing '' to keep it"
PYTHON_SENTINEL_ADVICE = "pass missing={0:g} to treat it as a gap, or missing=() to keep it"
GIVEN_TIMES_NAME = "given times"


def open_frame(data: Any) -> Frame | None:
    """Return the `Frame` of `data`, or None for an array. Each library is imported on demand."""
    if is_instance(data, "pandas", "DataFrame", "Series"):
        from ..tables.dataframes import PandasFrame

        return PandasFrame(data)
    if is_instance(data, "xarray", "Dataset"):
        from ..tables.dataframes import DatasetFrame

        return DatasetFrame(data)
    is_polars = is_instance(data, "polars", "DataFrame", "Series")
    if is_polars or is_instance(data, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray"):
        from ..tables.arrow_tables import ArrowFrame

        return ArrowFrame.from_data(data)
    return None


class TableOptions(Options, SchemaOptions, total=False):
    """The options of a recovery in memory that may be given a table."""


class TableInput:
    """An in-memory table or series. See `fill` for the parameters.

    Attributes
    ----------
    table : NumericTable
        All numeric columns of `data`, with any inserted rows.
    """

    def __init__(
        self,
        data: Any,
        missing: Any,
        overrides: SchemaOverrides,
        *,
        times: Any = None,
        date_format: str | None = None,
        insert_rows: bool = False,
    ) -> None:
        sentinels = convert_sentinels(missing).tolist()
        infers_sentinels = missing is None or bool(sentinels)
        if times is not None and (insert_rows or overrides.time is not None):
            raise InputError("times cannot be combined with time or insert_rows")
        self._layout: SignalLayout | None = None
        self._frame = frame = open_frame(data)
        if frame is None:
            if insert_rows:
                raise InputError("insert_rows requires a table with a time column, got an array")
            self._layout = layout = SignalLayout.from_data(data, "series")
            self.table = build_array_table(
                layout.values,
                layout.names,
                overrides,
                sentinels,
                infers_sentinels=infers_sentinels,
                times=_convert_times(layout.times if times is None else times),
            )
            return
        from ..tables.absent_rows import plan_absent_rows  # Slow to import.
        from ..tables.inference import infer_structure

        columns = frame.read_columns(sentinels)
        if times is not None:
            _append_times(columns, times)
            overrides = replace(overrides, time=[GIVEN_TIMES_NAME])
        options: Any = {"date_format": date_format, "infers_sentinels": infers_sentinels}
        structure = infer_structure(columns, overrides, **options)
        if insert_rows and (absent_rows := plan_absent_rows(columns, structure)):
            self._frame = frame.insert_rows(absent_rows)
            columns = self._frame.read_columns(sentinels)
            structure = infer_structure(columns, overrides, previous=structure, **options)
        self._row_count = columns.row_count
        value_columns = [c for c in columns.numbers if c not in columns.index_columns]
        values, gaps = gather_columns(columns, structure, value_columns)
        self.table = NumericTable(structure, value_columns, values, gaps)

    def restore_data(self, values: ndarray, is_written: ndarray) -> Any:
        """Return a copy of the user's data with the cells `is_written` of `values`.

        Both have the shape of `table.values`.

        Raises
        ------
        InputError
            If an integer array would have to hold NaN.
        """
        if layout := self._layout:
            if layout.bounds and np.isnan(values[is_written]).any():
                raise InputError(
                    f"data has dtype {layout.values.dtype}, which cannot hold NaN for the gaps"
                    " that stay empty; convert it to float"
                )
            return layout.restore(np.where(is_written, values, 0), keep=~is_written)
        changes = self.table.list_changes(values, is_written, self._row_count)
        return self._get_frame().apply_changes(changes)

    def wrap_array(self, array: ndarray) -> Any:
        """Return `array`, of the shape of `table.values`, with the labels of the user's data."""
        if self._layout:
            return self._layout.wrap_array(array)
        all_rows = np.full((self._row_count, array.shape[1]), np.nan)
        all_rows[self.table.structure.rows] = array
        return self._get_frame().wrap_array(all_rows, self.table.value_columns)

    def _get_frame(self) -> Frame:
        assert self._frame
        return self._frame


def _convert_times(times: Any) -> ndarray | None:
    """Return `times` as floats, datetime64 or timedelta64. Zoned times keep their first offset."""
    if times is None:
        return None
    if is_instance(times, "pandas", "Series", "Index") and times.dtype.kind == "M":
        times = np.asarray(times - times.min()) + times.min().tz_localize(None).to_datetime64()
    try:
        times = times if is_instance(times, "torch", "Tensor") else np.asarray(times)
        if isinstance(times, ndarray) and times.dtype.kind in "mM":
            return times
        return to_numpy(times).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"times must be numbers or a datetime array: {error}") from None


def _append_times(columns: TypedColumns, times: Any) -> None:
    """Add `times` to `columns`, as an index level named `GIVEN_TIMES_NAME`."""
    import pandas as pd  # Slow to import.

    converted = _convert_times(times)
    assert converted is not None
    check_times(converted, columns.row_count)
    column = len(columns.names)
    columns.names = [*columns.names, GIVEN_TIMES_NAME]
    columns.index_columns.add(column)
    if converted.dtype.kind in "mM":
        columns.instants[column] = pd.Index(converted)
    else:
        columns.numbers[column] = converted
        columns.gaps[column] = np.zeros(len(converted), bool)


def resolve_column_settings(
    table: NumericTable, overrides: SchemaOverrides
) -> tuple[dict[int, str], dict[int, Any]]:
    """Return the given types and bounds, by index of the column in `table.values`.

    Raises
    ------
    InputError
        If they name a column that is not a measurement.
    """
    names = table.structure.column_names
    measured = {c: i for i, c in enumerate(table.value_columns) if table.is_measurement[i]}
    column_types = overrides.resolve_column_types(names)
    bounds = overrides.resolve_bounds(names)
    if others := sorted({*column_types, *bounds} - set(measured)):
        raise InputError(f"column {names[others[0]]!r} has a type or bounds, but is not measured")
    return (
        {measured[column]: column_type for column, column_type in column_types.items()},
        {measured[column]: limits for column, limits in bounds.items()},
    )


def infer_profiles(
    table: NumericTable, overrides: SchemaOverrides, rows: ndarray | slice | None = None
) -> dict[int, ColumnProfile]:
    """Return the type and bounds of each non-empty measurement, by index in `table.values`.

    They are those of the series in `rows`, or by default of the largest series.
    """
    column_types, bounds = resolve_column_settings(table, overrides)
    structure = table.structure
    group_indices = structure.group_indices if rows is None else None
    rows = slice(None) if rows is None else rows
    names = table.names
    return {
        index: infer_column_profile(
            table.values[rows, index],
            names[index],
            times=None if structure.times is None else structure.times[rows],
            group_indices=group_indices,
            column_type=column_types.get(index),
            bounds=bounds.get(index),
        )
        for index in np.flatnonzero(table.is_measurement).tolist()
        if np.isfinite(table.values[rows, index]).any()
    }


def describe_table(table: NumericTable, overrides: SchemaOverrides) -> TableSchema:
    """Return the schema of `table`, with the type of each measurement."""
    if table.structure.column_times:  # Each row has its own type.
        return table.structure.schema
    profiles = infer_profiles(table, overrides)
    types = {table.value_columns[index]: p.column_type for index, p in profiles.items()}
    schema = table.structure.schema
    indexed = zip(sorted(table.structure.roles), schema.columns, strict=True)
    columns = tuple(replace(entry, column_type=types.get(column)) for column, entry in indexed)
    return replace(schema, columns=columns)


def accept_table(
    table: NumericTable, overrides: SchemaOverrides, advice: str, path: Path | None = None
) -> TableSchema:
    """Log and return the schema of a table that is about to be fitted, under its `path`.

    Raises
    ------
    InputError
        If it has a suspected sentinel. `advice` is a format string that receives that value.
    """
    refuse_sentinel(table.structure.schema.suspected_sentinel, advice)
    schema = describe_table(table, overrides)
    logger.info(f"Read {path}\n{schema}" if path else str(schema))
    return schema
