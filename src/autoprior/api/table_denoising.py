"""Denoises the measurements of a table: each series in time order, with its gaps left alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from ..core import Noise, Problem
from ..errors import InputError
from ..operators import Identity
from ..pipeline.result import Result
from ..pipeline.solver import Subproblem
from ..preprocessing.nodata import fill_by_reflection
from ..runtime.settings import Settings
from ..selection.recipe import ChannelColumns, Recipe
from ..tables.column_types import ColumnProfile, ColumnType
from ..tables.grouping import split_groups
from ..tables.overrides import SchemaOverrides
from ..tables.schema import TableSchema
from ..tables.structure import NumericTable
from ..tables.time_grid import count_steps
from .adapter import solve_adapter
from .study_fingerprint import depends_on_schema
from .table_input import PYTHON_SENTINEL_ADVICE, TableInput, accept_table, infer_profiles

MAX_PADDING = 32
"""Longer runs of absent rows are shortened to this many steps."""
MAX_SEPARATE_SEARCHES = 8
"""A table with more series than this shares recipes among them."""
MIN_SERIES_LENGTH = 2
_NOISELESS_TYPES = (ColumnType.CATEGORICAL, ColumnType.CUMULATIVE)
"""Codes and running totals have no additive noise, and smoothing would make them invalid."""


def denoise_table(
    data: Any,
    noise: Noise | None,
    missing: Any,
    date_format: str | None,
    overrides: SchemaOverrides,
    recipe: Recipe | str | Path | None,
    settings: Settings,
) -> Result:
    """Return the result of `denoise` on a table in memory, with `x` in the type of `data`."""
    source = TableInput(data, missing, overrides, date_format=date_format)
    table = source.table
    schema = accept_table(table, overrides, PYTHON_SENTINEL_ADVICE)
    denoising = TableDenoising(table, schema, overrides, noise)
    result = solve_adapter(denoising, recipe, settings, share_recipes=denoising.shares_recipe)
    is_changed = np.isfinite(result.x) & (result.x != table.values)
    return replace(result, x=source.restore_data(result.x, is_changed))


@dataclass(frozen=True, eq=False)
class _Series:
    """The table rows of one series in time order, their grid indices, and its columns' profiles."""

    rows: ndarray
    grid_indices: ndarray
    profiles: Mapping[int, ColumnProfile]


class TableDenoising:
    """The adapter of `denoise` for a table. `schema` is attached to the result.

    Attributes
    ----------
    shares_recipe : bool
        Whether the table has too many series for a search on each.
    """

    def __init__(
        self,
        table: NumericTable,
        schema: TableSchema,
        overrides: SchemaOverrides,
        noise: Noise | None,
    ) -> None:
        if table.structure.column_times:
            raise InputError(
                "denoise requires a row for each time, and this table has a column for each;"
                " transpose it, or give --time '' to denoise along the columns"
            )
        self._table = table
        self._schema = schema
        self._noise = noise
        self._series = []
        times = table.structure.times
        for group in split_groups(table.structure.group_indices):
            rows = np.arange(len(table.values))[group]
            grid_indices = np.arange(len(rows))
            if times is not None:
                rows = rows[np.argsort(times[rows], kind="stable")]
                grid_indices = np.r_[0, count_steps(times[rows]).clip(1, MAX_PADDING).cumsum()]
            profiles = {
                column: profile
                for column, profile in infer_profiles(table, overrides, rows).items()
                if profile.column_type not in _NOISELESS_TYPES
                and np.isfinite(table.values[rows, column]).sum() >= MIN_SERIES_LENGTH
            }
            if profiles:
                self._series.append(_Series(rows, grid_indices, profiles))
        self.shares_recipe = len(self._series) > MAX_SEPARATE_SEARCHES

    def build_problems(self) -> list[Subproblem]:
        """Return the problem y = x + w of each series, padded by reflection where it has gaps."""
        subproblems = []
        is_reinterpreted = depends_on_schema(self._table)
        for series in self._series:
            y = np.full((series.grid_indices[-1] + 1, len(series.profiles)), np.nan)
            for channel, (column, profile) in enumerate(series.profiles.items()):
                values = self._table.values[series.rows, column]
                if profile.column_type == ColumnType.CIRCULAR:
                    is_observed = np.isfinite(values)
                    period = np.ptp(profile.bounds)
                    values[is_observed] = np.unwrap(values[is_observed], period=period)
                y[series.grid_indices, channel] = values
            y = fill_by_reflection(y[:, None], np.isnan(y)[:, None])[:, 0]
            columns = ChannelColumns(np.array(list(series.profiles)), self._table.values.shape[1])
            problem = Problem(Identity((len(y),), y.shape[1]), y, self._noise)
            subproblems.append(Subproblem(problem, columns, depends_on_schema=is_reinterpreted))
        return subproblems

    def assemble_output(self, results: Sequence[Result]) -> Result:
        """Return the result of the longest series, with `x` for the whole table."""
        x = self._table.values.copy()
        for series, result in zip(self._series, results, strict=True):
            estimates = result.x.reshape(len(result.x), -1)[series.grid_indices]
            for channel, (column, profile) in enumerate(series.profiles.items()):
                observed = x[series.rows, column]
                x[series.rows, column] = _constrain_estimate(
                    estimates[:, channel], observed, profile
                )
        if not results:
            return Result(x, Recipe(()), schema=self._schema)
        series, main = max(
            zip(self._series, results, strict=True),
            key=lambda pair: (bool(pair[1].trials), len(pair[0].rows)),
        )
        scene = main.scene
        if scene:
            names = [self._table.names[column] for column in series.profiles]
            scene = replace(scene, column_names=names, known=None)
        stopped = any(result.stopped for result in results)
        return replace(main, x=x, error_map=None, scene=scene, stopped=stopped, schema=self._schema)


def _constrain_estimate(estimate: ndarray, observed: ndarray, profile: ColumnProfile) -> ndarray:
    """Return `estimate` within the column's bounds, with its gaps and exact zeros as observed."""
    lower, upper = profile.bounds
    estimate = estimate.astype(float)
    if profile.column_type == ColumnType.CIRCULAR:
        estimate = (estimate - lower) % (upper - lower) + lower
    is_kept = np.isnan(observed)
    if profile.column_type == ColumnType.ZERO_INFLATED:
        is_kept |= observed == 0
    return np.where(is_kept, observed, estimate.clip(lower, upper))
