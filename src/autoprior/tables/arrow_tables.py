"""Reads and rewrites Arrow tables: those of Parquet files, and Arrow and Polars objects."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy import ndarray

from ..core.arrays import cast_to_dtype, is_instance
from ..errors import InputError
from .absent_rows import AbsentRows
from .dates import parse_time_of_day
from .frames import Changes
from .schema import ColumnRole
from .sentinels import find_sentinels
from .structure import TypedColumns, has_inexact_majority

_NUMBER_TYPES = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
_TEXT_TYPES = (
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_string_view,
    pa.types.is_dictionary,
    pa.types.is_boolean,
    pa.types.is_time,
)
_INSTANT_TYPES = (pa.types.is_timestamp, pa.types.is_date, pa.types.is_duration)


def read_arrow_columns(table: pa.Table, sentinels: Sequence[float]) -> TypedColumns:
    """Return the columns of `table` by their types. A pandas index and 64-bit ids are read-only."""
    columns = TypedColumns(table.column_names, table.num_rows, sentinels=set(sentinels))
    index_names = (table.schema.pandas_metadata or {}).get("index_columns", [])
    for index, column in enumerate(table.columns):
        if columns.names[index] in index_names:
            columns.index_columns.add(index)
        if _has_type(column, _TEXT_TYPES):
            columns.texts[index] = column.cast(pa.large_string()).fill_null("")
        elif _has_type(column, _INSTANT_TYPES):
            columns.instants[index] = pd.Index(column.to_pandas(date_as_object=False))
        elif _has_type(column, _NUMBER_TYPES):
            values = np.array(column.cast(pa.float64(), safe=False).to_numpy())
            # -999.9 is a different number in single precision.
            stored = values.astype(np.float32) if pa.types.is_float32(column.type) else values
            columns.gaps[index] = ~np.isfinite(values) | find_sentinels(stored, sentinels)
            values[columns.gaps[index]] = np.nan
            columns.numbers[index] = values
            is_identifier = not pa.types.is_floating(column.type) and has_inexact_majority(values)
            if is_identifier or index in columns.index_columns:
                columns.read_only[index] = ColumnRole.IDENTIFIER
    return columns


def _has_type(column: pa.ChunkedArray, predicates: Sequence[Callable[[Any], bool]]) -> bool:
    return any(predicate(column.type) for predicate in predicates)


def _convert_numbers(values: ndarray, field: pa.Field) -> pa.Array:
    """Return the finite `values`, rounded to the type of `field`."""
    if pa.types.is_integer(field.type):
        values = cast_to_dtype(values, np.dtype(field.type.to_pandas_dtype()))
    try:
        array = pa.array(values)
        if pa.types.is_decimal(field.type):  # Floats cannot be cast to the narrow decimal types.
            array = array.cast(pa.decimal256(field.type.precision, field.type.scale))
        return array.cast(field.type)
    except pa.ArrowInvalid:
        raise InputError(
            f"a new value of column {field.name!r} overflows its type {field.type}"
        ) from None


def apply_arrow_changes(table: pa.Table, changes: Changes) -> pa.Table:
    """Return `table` with `changes`, rounded to the type of their columns. NaN becomes null."""
    for index, (rows, values) in changes.items():
        field = table.field(index)
        is_null = np.isnan(values)
        replacements = _convert_numbers(np.where(is_null, 0, values), field)
        order = np.arange(table.num_rows)
        order[rows] = table.num_rows + np.arange(len(rows))
        mask = np.zeros(table.num_rows, bool)
        mask[rows] = is_null
        column = pa.chunked_array([*table.column(index).chunks, replacements])
        table = table.set_column(index, field, column.take(pa.array(order, mask=mask)))
    return table


def insert_arrow_rows(table: pa.Table, rows: AbsentRows) -> pa.Table:
    """Return `table` with the new `rows`."""
    order = rows.compute_row_order(table.num_rows)
    fields = []
    arrays = []
    for index, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
        if index in rows.cells:
            new_cells = _convert_times(rows.cells[index], field)
        elif index in rows.copied_columns:
            new_cells = column.take(rows.templates).combine_chunks()
        else:
            new_cells = pa.nulls(len(rows.positions), field.type)
            field = field.with_nullable(True)
        fields.append(field)
        arrays.append(pa.chunked_array([*column.chunks, new_cells], field.type).take(order))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields, table.schema.metadata))


def _convert_times(cells: Any, field: pa.Field) -> pa.Array:
    if isinstance(cells, ndarray):
        return _convert_numbers(cells, field)
    if pa.types.is_time(field.type):
        microseconds = np.rint([1e6 * parse_time_of_day(cell) for cell in cells]).astype(np.int64)
        return pa.array(microseconds, pa.time64("us")).cast(field.type)
    return pa.array(cells).cast(field.type, safe=False)


@dataclass(frozen=True, eq=False)
class ArrowFrame:
    """The `Frame` of the Arrow or Polars object `original`, whose content is `table`."""

    table: pa.Table
    original: Any

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """Wrap a Table, RecordBatch, Array or ChunkedArray, or a Polars DataFrame or Series."""
        if is_instance(data, "polars", "Series"):
            return cls(data.to_frame().to_arrow(), data)
        if is_instance(data, "polars", "DataFrame"):
            return cls(data.to_arrow(), data)
        if isinstance(data, pa.Array | pa.ChunkedArray):
            return cls(pa.table([data], [""]), data)
        return cls(data if isinstance(data, pa.Table) else pa.Table.from_batches([data]), data)

    def read_columns(self, sentinels: Sequence[float]) -> TypedColumns:
        """Return the columns by their types, with gaps in place of `sentinels`."""
        return read_arrow_columns(self.table, sentinels)

    def insert_rows(self, rows: AbsentRows) -> Self:
        """Return the table with the new `rows`."""
        return replace(self, table=insert_arrow_rows(self.table, rows))

    def apply_changes(self, changes: Changes) -> Any:
        """Return the original's kind of object with `changes`, and with its schema."""
        restored = self._convert_table(apply_arrow_changes(self.table, changes))
        if is_instance(restored, "polars", "DataFrame"):
            return restored.cast(dict(self.original.schema))
        return restored

    def wrap_array(self, array: ndarray, columns: Sequence[int]) -> Any:
        """Return `array`, of shape (rows, len(columns)), with the names of those columns."""
        names = [self.table.column_names[column] for column in columns]
        arrays = [pa.array(values, from_pandas=True) for values in array.T]
        return self._convert_table(pa.table(arrays, names))

    def _convert_table(self, table: pa.Table) -> Any:
        original = self.original
        if is_instance(original, "polars", "Series"):
            return sys.modules["polars"].Series(original.name, table.column(0))
        if is_instance(original, "polars", "DataFrame"):
            return sys.modules["polars"].DataFrame(table)
        if isinstance(original, pa.RecordBatch):
            return table.combine_chunks().to_batches()[0]
        if isinstance(original, pa.Array):
            return table.column(0).combine_chunks()
        return table.column(0) if isinstance(original, pa.ChunkedArray) else table
