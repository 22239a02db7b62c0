"""Imputation of a wide table, which has a series in each row and a time for each column."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray

from ..pipeline.result import Result
from ..tables.sensor_faults import SensorFault
from .table_imputation import TableImputation

VALUE_NAME = "value"


class WideImputation(TableImputation):
    """A `TableImputation` of the cells as one column, whose results have the table's shape.

    Parameters
    ----------
    values, gaps, names
        As for `TableImputation`.
    column_times : mapping of int to float
        The time of each column of `values` that is part of the series.
    column_types, bounds : mapping
        As for `TableImputation`, but the first entry applies to all columns.
    **options
        `max_gap`, `replace_outliers` and `estimates_error`, as for `TableImputation`.
    """

    def __init__(
        self,
        values: ndarray,
        gaps: ndarray,
        names: Sequence[str],
        column_times: Mapping[int, float],
        column_types: Mapping[int, Any],
        bounds: Mapping[int, Any],
        **options: Any,
    ) -> None:
        self._shape = values.shape
        self._columns = columns = np.array(sorted(column_times))
        row_count = len(values)
        super().__init__(
            self._stack_cells(values),
            self._stack_cells(gaps),
            [VALUE_NAME],
            times=np.tile([column_times[column] for column in columns], row_count),
            group_indices=np.repeat(np.arange(row_count), len(columns)),
            series_labels=[f"row {row + 1:,}" for row in range(row_count)],
            column_types=dict(enumerate(list(column_types.values())[:1])),
            bounds=dict(enumerate(list(bounds.values())[:1])),
            **options,
        )
        self.gaps = self._unstack_cells(self._targets, False)
        self.faults = tuple(
            SensorFault(names[columns[index]], fault.kind, rows[indices == index])
            for fault in self.faults
            for rows, indices in [np.divmod(fault.rows, len(columns))]
            for index in np.unique(indices)
        )

    def _stack_cells(self, array: ndarray) -> ndarray:
        return array[:, self._columns].reshape(-1, 1)

    def _unstack_cells(self, stacked: ndarray, fill_value: float) -> ndarray:
        array = np.full(self._shape, fill_value, stacked.dtype)
        array[:, self._columns] = stacked.reshape(-1, len(self._columns))
        return array

    def _convert_arrays(self, result: Result, is_stacked: bool) -> Result:
        arrays: dict[str, Any] = {}
        for name in ("x", "error_map", "half_width"):
            if (array := getattr(result, name)) is not None:
                arrays[name] = (
                    self._unstack_cells(array, np.nan) if is_stacked else self._stack_cells(array)
                )
        return replace(result, **arrays)

    def assemble_output(self, results: Sequence[Result]) -> Result:
        """Return one result whose arrays have the table's shape, with NaN in other columns."""
        return self._convert_arrays(super().assemble_output(results), is_stacked=True)

    def compute_intervals(self, result: Result, cells: ndarray) -> tuple[ndarray, ndarray]:
        """Return the limits of `TableImputation.compute_intervals` for `cells` of the series."""
        stacked = self._convert_arrays(result, is_stacked=False)
        return super().compute_intervals(stacked, self._stack_cells(cells))
