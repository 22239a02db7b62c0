"""Imputation of a matrix of measurements, shared by in-memory objects and files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy import ndarray

from ..core import Problem
from ..errors import InputError
from ..operators import Mask
from ..pipeline.result import Result
from ..pipeline.solver import Subproblem
from ..reporting.scene import Scene
from ..selection.recipe import ChannelColumns, Recipe
from ..tables.column_types import ColumnType
from ..tables.column_types.inference import ColumnDeclaration, DeclaredBounds
from ..tables.gridding import GriddedSeries
from ..tables.grouping import split_groups
from ..tables.pivoting import SeriesBlock, pivot_series
from ..tables.sensor_faults import SensorFault
from ..tables.time_grid import check_times
from .column_summary import collect_faults, describe_faults, describe_types
from .estimate_writer import EstimateWriter
from .study_fingerprint import compute_table_fingerprints


@dataclass(frozen=True, eq=False)
class ImputationResult(Result):
    """A `Result` with the 90% prediction interval of each imputed value.

    Attributes
    ----------
    lower, upper : same type as `error_map`, or None
        `x` minus and plus `half_width`, within what each column's type and bounds allow. They
        equal `x` where it was observed. None if there is no error estimate.
    faults : tuple of SensorFault
        The spikes and stuck runs that were left out of the fit, each with `column`, `kind` and
        `rows`.
    """

    lower: Any = field(default=None, repr=False)
    upper: Any = field(default=None, repr=False)
    faults: tuple[SensorFault, ...] = field(default=(), repr=False)


def check_max_gap(max_gap: int | None) -> None:
    """Raise `InputError` unless `max_gap` is None or a positive integer."""
    if max_gap is None:
        return
    is_integer = isinstance(max_gap, Integral) or (
        isinstance(max_gap, float) and max_gap.is_integer()
    )
    if not is_integer and max_gap != np.inf:
        raise InputError(f"max_gap must be an integer, got {max_gap!r}")
    if max_gap < 1:
        raise InputError(f"max_gap must be >= 1, got {max_gap}")


class TableImputation:
    """Encodes the columns of a table as problems, and decodes their results.

    Each series has its own column types and sensor faults. Series with a common clock are the
    channels of one problem.

    Parameters
    ----------
    values : ndarray of shape (rows, columns)
        Measurements as float64, with NaN where there is none. They are not modified.
    gaps : ndarray of shape (rows, columns)
        True for the NaN cells that may be imputed.
    names : sequence of str
        Column names.
    times : ndarray of shape (rows,), optional
        Time of each row, in any unit and order. By default, rows are evenly spaced.
    group_indices : ndarray of shape (rows,), optional
        The series to which each row belongs. By default, there is one series.
    max_gap : int, optional
        Runs of more missing time steps than this are not imputed.
    keep_counters : bool
        Whether each series is one problem with a channel for each column, row numbers included. A
        flow needs the columns that it was trained on.
    column_types : mapping of int to ColumnType or str, optional
    bounds : mapping of int to (float or None, float or None), optional
        These override the inference for the columns with the given indices.
    replace_outliers : bool
        Whether spikes and stuck runs are imputed too. They are never fitted.
    timestamps : ndarray of datetime64, shape (rows,), optional
        The wall-clock time of each row, for messages and plots.
    series_labels : sequence of str, optional
        A label for each value of `group_indices`.
    estimates_error : bool
        Whether errors are estimated under a given recipe too.

    Attributes
    ----------
    gaps : ndarray of shape (rows, columns)
        The cells that may be rewritten: `gaps`, and with `replace_outliers` the faults.
    faults : tuple of SensorFault
    series : list of GriddedSeries

    Raises
    ------
    InputError
        If `values` has no number, or another argument is invalid.
    """

    def __init__(
        self,
        values: ndarray,
        gaps: ndarray,
        names: Sequence[str],
        *,
        times: ndarray | None = None,
        group_indices: ndarray | None = None,
        max_gap: int | None = None,
        keep_counters: bool = False,
        column_types: Mapping[int, ColumnType | str] | None = None,
        bounds: Mapping[int, DeclaredBounds] | None = None,
        replace_outliers: bool = False,
        timestamps: ndarray | None = None,
        series_labels: Sequence[str] | None = None,
        estimates_error: bool = False,
    ) -> None:
        check_max_gap(max_gap)
        if times is not None:
            check_times(times, len(values))
        self.values = values
        self.names = [str(name) for name in names] or [
            f"column {index + 1}" for index in range(values.shape[1])
        ]
        self.max_gap = max_gap
        self._replace_outliers = replace_outliers
        self._timestamps = timestamps
        self._group_indices = group_indices
        self._series_labels = series_labels
        self._estimates_error = estimates_error

        declarations = [
            ColumnDeclaration.from_options(
                name, (column_types or {}).get(column), (bounds or {}).get(column)
            )
            for column, name in enumerate(self.names)
        ]
        all_series = [
            GriddedSeries.from_table(values, rows, times, declarations, keep_counters)
            for rows in split_groups(group_indices)
            if np.isfinite(values[rows]).any()
        ]
        if not all_series:
            raise InputError("data has no observed value to impute from")
        blocks = pivot_series(all_series, None if keep_counters else times)
        self._blocks = [block.mark_related_columns() for block in blocks]
        self._fitted_blocks: list[SeriesBlock] = []
        self.series = [series for block in self._blocks for series in block.members]

        self._compute_fingerprints = partial(compute_table_fingerprints, all_series, gaps)

        column_faults = list(collect_faults(all_series, self.names))
        self.faults = tuple(fault for _, fault in column_faults)
        self.gaps = gaps
        if replace_outliers and column_faults:
            self.gaps = gaps.copy()
            for column, fault in column_faults:
                self.gaps[fault.rows, column] = True
        self._targets = self.gaps  # Has the shape of `values`, also in a subclass.

    def describe_columns(self) -> Iterator[str]:
        """Yield lines on event flags, types that differ between series, and sensor faults."""
        yield from describe_types(self.series, self.names)
        yield from describe_faults(self.faults, self._timestamps, self._replace_outliers)

    def build_problems(self) -> list[Subproblem]:
        """Return a problem for each block of series that has samples to impute."""
        subproblems = []
        self._fitted_blocks = []
        for block in filter(self._has_targets, self._blocks):
            grid = block.encode_channels()
            measured = np.isfinite(grid)
            if measured.all():  # Other rows of the same times have the missing values.
                continue
            grid[~measured] = 0
            problem = Problem(
                Mask(measured, grid.shape[1]), grid, bounds=block.get_channel_bounds()
            )
            subproblem = Subproblem(
                problem,
                ChannelColumns(block.channel_columns, len(self.names)),
                compute_input_fingerprints=self._compute_fingerprints,
                estimates_error=self._estimates_error,
                channel_names=[
                    self.names[column] + suffix
                    for series, column, _ in block.iterate_columns()
                    for suffix in series.codecs[column].channel_suffixes
                ],
            )
            subproblems.append(subproblem)
            self._fitted_blocks.append(block)
        return subproblems

    def _has_targets(self, block: SeriesBlock) -> bool:
        return any(
            series.find_targets(column, self._targets, None).size
            for series, column, _ in block.iterate_columns()
        )

    def assemble_output(self, results: Sequence[Result]) -> Result:
        """Merge the results of `build_problems()` into one whose arrays have the table's shape.

        Cells that were not imputed stay NaN. The recipe and trials are those of one problem. The
        arrays of `results` may be overwritten.
        """
        block_results = dict(zip(self._fitted_blocks, results, strict=True))
        blocks = filter(self._has_targets, self._blocks)
        writer = EstimateWriter(
            self.values,
            self._targets,
            self.max_gap,
            {each: block_results.get(each) for each in blocks},
        )
        writer.write_cells()

        main_index = _find_searched_index(results)
        merged = replace(
            results[main_index] if results else Result(writer.x, Recipe(())),
            x=writer.x,
            error_map=None,
            half_width=None,
            stopped=any(result.stopped for result in results),
            checks=tuple(check for result in results for check in result.checks),
            holdout_scores=tuple(score for result in results for score in result.holdout_scores),
        )
        if writer.error_maps:
            error_map, half_width = writer.error_maps
            merged = merged.replace_error_maps(error_map, half_width, writer.has_error)
        block = self._fitted_blocks[main_index] if results else self._blocks[0]
        series = max(block.members, key=lambda each: self._targets[each.rows].sum())
        return replace(merged, scene=self._build_scene(merged, series))

    def _build_scene(self, result: Result, series: GriddedSeries) -> Scene:
        rows = series.rows
        label = ""
        if self._series_labels is not None and self._group_indices is not None:
            label = self._series_labels[self._group_indices[rows][0]]
        return Scene(
            result.x[rows],
            self.values[rows],
            np.isfinite(self.values[rows]) & ~self._targets[rows],
            None if result.error_map is None else result.error_map[rows],
            None if result.half_width is None else result.half_width[rows],
            column_names=self.names,
            sample_times=series.grid_indices,
            timestamps=None if self._timestamps is None else self._timestamps[rows],
            series_label=label,
        )

    def compute_intervals(self, result: Result, cells: ndarray) -> tuple[ndarray, ndarray]:
        """Return the lower and upper limits of the 90% prediction intervals of some cells.

        Parameters
        ----------
        result : Result
            Output of `assemble_output`.
        cells : ndarray of shape (rows, columns)
            Mask of the cells.

        Returns
        -------
        lower, upper : ndarray of shape (cells.sum(),)
            In row-major order, within what each column's type and bounds allow. NaN without an
            error estimate.
        """
        flat_indices = np.flatnonzero(cells)
        lower, upper = np.full((2, len(flat_indices)), np.nan)
        if result.half_width is None:
            return lower, upper
        for series in self.series:
            for column, codec in enumerate(series.codecs):
                is_known = np.isfinite(result.half_width[series.rows, column])
                indices = np.flatnonzero(cells[series.rows, column] & is_known)
                if not indices.size:
                    continue
                rows = series.get_table_rows(indices)
                outputs = np.searchsorted(flat_indices, rows * cells.shape[1] + column)
                lower[outputs], upper[outputs] = codec.compute_interval(
                    series.compute_grid_values(column),
                    series.grid_indices[indices],
                    result.x[rows, column],
                    result.half_width[rows, column],
                )
        return lower, upper


def extend_result(result: Result, **changes: Any) -> ImputationResult:
    """Return `result` as an `ImputationResult`, with `changes` to its fields."""
    attributes = {each.name: getattr(result, each.name) for each in fields(result)}
    return ImputationResult(**attributes | changes)


def _find_searched_index(results: Sequence[Result]) -> int:
    """Return the index of the middle result, or of the first with a search if that had none."""
    middle = len(results) // 2
    order = [middle, *range(len(results))] if results else []
    return next((index for index in order if results[index].trials), middle)
