"""Reads the typed columns of pandas and xarray tables, and puts new numbers and rows back."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy import ndarray

from ..core.arrays import cast_to_dtype
from ..errors import InputError
from .absent_rows import AbsentRows
from .frames import Changes
from .schema import ColumnRole
from .sentinels import find_sentinels
from .structure import TypedColumns


class PandasFrame:
    """The `Frame` of a DataFrame or Series. Its index levels are numbered after its columns."""

    def __init__(self, data: Any) -> None:
        self.original = data
        self.frame = pd.DataFrame(data).infer_objects()

    def _list_columns(self) -> list[pd.Series]:
        """Return the columns, then the index levels, except for a default index."""
        frame = self.frame
        columns = [frame.iloc[:, position] for position in range(frame.shape[1])]
        index = frame.index
        if index.nlevels > 1 or index.name is not None or index.dtype.kind not in "iu":
            columns += [pd.Series(index.get_level_values(level)) for level in range(index.nlevels)]
        return columns

    def read_columns(self, sentinels: Sequence[float]) -> TypedColumns:
        """Return the columns by their types, with gaps in place of `sentinels`."""
        all_series = self._list_columns()
        names = ["index" if series.name is None else str(series.name) for series in all_series]
        columns = TypedColumns(names, len(self.frame), sentinels=set(sentinels))
        columns.index_columns = set(range(self.frame.shape[1], len(all_series)))
        for column, series in enumerate(all_series):
            if series.dtype.kind in "uif":
                values = series.to_numpy(float, na_value=np.nan, copy=True)
                is_single = series.dtype.kind == "f" and series.dtype.itemsize == 4
                stored = values.astype(np.float32) if is_single else values
                columns.gaps[column] = ~np.isfinite(values) | find_sentinels(stored, sentinels)
                values[columns.gaps[column]] = np.nan
                columns.numbers[column] = values
                if column in columns.index_columns:
                    columns.read_only[column] = ColumnRole.IDENTIFIER
            elif (instants := _convert_to_instants(series)) is not None:
                columns.instants[column] = instants
            else:
                columns.texts[column] = pa.array(series.astype("str").fillna(""), pa.large_string())
        return columns

    def insert_rows(self, rows: AbsentRows) -> PandasFrame:
        """Return the table with the new `rows`. An index without times or labels is renumbered."""
        order = rows.compute_row_order(len(self.frame))
        extended = []
        for column, series in enumerate(self._list_columns()):
            if column in rows.cells:
                new_cells = _convert_times(rows.cells[column], series)
            elif column in rows.copied_columns:
                new_cells = series.iloc[rows.templates]
            else:
                series = series.convert_dtypes() if series.dtype.kind in "uib" else series
                new_cells = pd.Series(index=range(len(rows.positions)), dtype=series.dtype)
            combined = pd.concat([series, new_cells], ignore_index=True).rename(series.name)
            extended.append(combined.iloc[order].reset_index(drop=True))
        width = self.frame.shape[1]
        frame = pd.concat(extended[:width], axis=1).set_axis(self.frame.columns, axis=1)
        if any(column >= width for column in (*rows.cells, *rows.copied_columns)):
            frame = frame.set_index(extended[width:]).rename_axis(self.frame.index.names)
        frame.attrs = self.frame.attrs
        return self._rebuild(frame, np.r_[np.arange(len(self.frame)), rows.templates][order])

    def _rebuild(self, frame: pd.DataFrame, source_rows: ndarray) -> PandasFrame:
        """Return the wrapper of `frame`, whose rows derive from `source_rows` of this table."""
        return PandasFrame(self._restore_type(frame))

    def _restore_type(self, frame: pd.DataFrame) -> Any:
        if isinstance(self.original, pd.Series):
            return frame.iloc[:, 0].rename(self.original.name)
        return frame

    def apply_changes(self, changes: Changes) -> Any:
        """Return a copy with `changes`. An integer column that receives NaN becomes nullable."""
        frame = self.frame.copy()
        for position, (rows, values) in changes.items():
            column = frame.iloc[:, position].copy()
            is_missing = np.isnan(values)
            if column.dtype.kind in "ui":
                dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
                values = cast_to_dtype(np.nan_to_num(values), dtype)
                if is_missing.any():
                    column = column.convert_dtypes()
            column.iloc[rows] = pd.Series(values).astype(column.dtype).mask(is_missing).array
            frame.isetitem(position, column)
        return self._restore_type(frame)

    def wrap_array(self, array: ndarray, columns: Sequence[int]) -> Any:
        """Return `array`, of shape (rows, len(columns)), with the labels of those columns."""
        frame = pd.DataFrame(array, self.frame.index, self.frame.columns[list(columns)])
        return self._restore_type(frame)


def _convert_to_instants(series: pd.Series) -> pd.Index | None:
    """Return a column of datetimes, dates, periods or durations as an index, and else None."""
    if isinstance(series.dtype, pd.PeriodDtype):
        return pd.PeriodIndex(series).to_timestamp()
    if series.dtype.kind == "m":
        return pd.TimedeltaIndex(series)
    if series.dtype.kind == "M" or pd.api.types.infer_dtype(series) == "date":
        return pd.DatetimeIndex(series)
    return None


def _convert_times(cells: Any, series: pd.Series) -> pd.Series:
    """Return the new `cells` of a time column in the type of its existing `series`."""
    if isinstance(series.dtype, pd.PeriodDtype):
        return pd.Series(cells.to_period(series.dtype.freq))
    if isinstance(cells, pd.DatetimeIndex) and series.dtype == object:
        return pd.Series(cells.date)
    if pd.api.types.infer_dtype(series) == "time":
        return pd.Series(map(datetime.time.fromisoformat, cells))
    if isinstance(series.dtype, pd.CategoricalDtype):
        return pd.Series(cells)
    return pd.Series(np.rint(cells) if series.dtype.kind in "ui" else cells).astype(series.dtype)


class DatasetFrame(PandasFrame):
    """The `Frame` of an xarray Dataset whose variables are series along one dimension."""

    def __init__(self, data: Any) -> None:
        if len(data.dims) != 1:
            raise InputError(
                f"a Dataset must have 1 dimension, got {len(data.dims)}; pass its variables one at"
                " a time"
            )
        self.dataset = data
        series_names = [name for name, variable in data.data_vars.items() if variable.dims]
        super().__init__(data.to_dataframe()[series_names])

    def _rebuild(self, frame: pd.DataFrame, source_rows: ndarray) -> DatasetFrame:
        (dimension,) = self.dataset.dims
        dataset = self.dataset.isel({dimension: source_rows})
        if dimension in dataset.coords:
            dataset = dataset.assign_coords({dimension: frame.index})
        return DatasetFrame(_assign_columns(dataset, frame))

    def _restore_type(self, frame: pd.DataFrame) -> Any:
        return _assign_columns(self.dataset, frame)

    def wrap_array(self, array: ndarray, columns: Sequence[int]) -> Any:
        """Return `array`, of shape (rows, len(columns)), as a Dataset of those variables."""
        return super().wrap_array(array, columns)[list(self.frame.columns[list(columns)])]


def _assign_columns(dataset: Any, frame: pd.DataFrame) -> Any:
    return dataset.assign({name: dataset[name].copy(data=frame[name].to_numpy()) for name in frame})
