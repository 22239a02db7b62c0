"""Decodes the results of a table's problems into arrays that have the table's shape."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy import ndarray

from ..pipeline.result import Result
from ..tables.column_types.continuous import Estimate
from ..tables.gridding import GriddedSeries
from ..tables.pivoting import SeriesBlock


class EstimateWriter:
    """Writes the imputed cells of a table, and their errors.

    Parameters
    ----------
    values, gaps, max_gap
        As for `TableImputation`.
    results : mapping of SeriesBlock to Result or None
        The blocks that have cells to impute. The result is None if all channels are known. Its
        arrays may be overwritten.

    Attributes
    ----------
    x : ndarray of shape (rows, columns)
        After `write_cells`, the table with its imputed cells.
    error_maps : list of ndarray
        The expected errors and the half widths, or nothing if no result has them. They are 0
        where observed, and NaN where unknown.
    has_error : ndarray of bool, shape (rows, columns)
        The imputed cells that have an estimated error.
    """

    def __init__(
        self,
        values: ndarray,
        gaps: ndarray,
        max_gap: int | None,
        results: Mapping[SeriesBlock, Result | None],
    ) -> None:
        self._values = values
        self._gaps = gaps
        self._max_gap = max_gap
        self._results = results
        array_count = 3 if not results or any(map(_has_error_maps, results.values())) else 1
        grids = self._get_reusable_grids()
        self._is_in_place = bool(grids)
        if grids:  # This saves three copies of a large table.
            arrays = [grid[: len(values)] for grid in grids[:array_count]]
            arrays[0] = arrays[0].astype(float, copy=False)  # Large error maps stay float32.
        else:
            arrays = [np.empty(values.shape) for _ in range(array_count)]
        self.x, *self.error_maps = arrays
        self.has_error = np.zeros(values.shape, bool)

    def _get_reusable_grids(self) -> list[ndarray]:
        """Return the arrays of the only result, if it has a sample for each cell of the table."""
        for block, result in self._results.items():
            is_whole_table = isinstance(block.members[0].rows, slice)
            has_all_columns = np.array_equal(block.channel_columns, range(self._values.shape[1]))
            if result and is_whole_table and has_all_columns and len(result.x) >= len(self._values):
                estimate = _get_estimate(block, result)
                return [estimate.x, estimate.error_map, estimate.half_width]
        return []

    def write_cells(self) -> None:
        """Decode the results into `x`, `error_maps` and `has_error`."""
        if not self._is_in_place:
            self._initialize_columns(slice(None))
        for block, result in self._results.items():
            self._write_block(block, result)

    def _initialize_columns(self, columns: int | slice) -> None:
        self.x[:, columns] = self._values[:, columns]
        for error_map in self.error_maps:
            error_map[:, columns] = 0
            error_map[:, columns][np.isnan(self._values[:, columns])] = np.nan

    def _write_block(self, block: SeriesBlock, result: Result | None) -> None:
        block_estimate = _get_estimate(block, result)
        frozen_runs = {series: series.find_frozen_runs(self._gaps) for series in block.members}
        for series, column, channels in block.iterate_columns():
            indices = series.find_targets(column, self._gaps, self._max_gap)
            x = error = half_width = np.empty(0)
            if indices.size:
                estimate = series.codecs[column].decode(
                    series.compute_grid_values(column), block_estimate.select_channels(channels)
                )
                steps = series.grid_indices[indices]
                x = _hold_frozen_values(estimate.x, series, column, frozen_runs[series])[steps]
                error = estimate.error_map[steps]
                half_width = estimate.half_width[steps]
            if self._is_in_place:
                self._initialize_columns(column)
            rows = series.get_table_rows(indices)
            self.x[rows, column] = x
            if _has_error_maps(result):
                self.error_maps[0][rows, column] = error
                self.error_maps[1][rows, column] = half_width
                self.has_error[rows, column] = True


def _hold_frozen_values(
    x: ndarray, series: GriddedSeries, column: int, frozen_runs: Sequence[slice]
) -> ndarray:
    """Return `x` with the column's frozen value in each run, so that kept rows stay consistent."""
    if not frozen_runs:
        return x
    x = x.copy()
    values = series.compute_grid_values(column, keep_faults=True)
    for steps in frozen_runs:
        observed = values[steps][np.isfinite(values[steps])]
        if observed.size and np.ptp(observed) == 0:
            x[steps] = observed[0]
    return x


def _has_error_maps(result: Result | None) -> bool:
    if result is None or result.error_map is None or result.half_width is None:
        return False
    return bool(result.expected_error)


def _get_estimate(block: SeriesBlock, result: Result | None) -> Estimate:
    """Return the estimate of a block's channels, with arrays of shape (steps, channels)."""
    x = result.x.reshape(len(result.x), -1) if result else block.encode_channels()
    if result is None or result.error_map is None or result.half_width is None:
        zeros = np.broadcast_to(0.0, x.shape)
        return Estimate(x, zeros, zeros)
    return Estimate(x, result.error_map.reshape(x.shape), result.half_width.reshape(x.shape))
