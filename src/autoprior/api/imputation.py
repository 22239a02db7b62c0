"""Imputes the missing values of a series or table in memory."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Unpack

from ..pipeline.result import Result
from ..runtime.settings import Settings
from ..selection.recipe import Recipe
from ..tables.overrides import SchemaOverrides
from .adapter import solve_adapter
from .table_filling import FillingOptions, TableFilling
from .table_imputation import ImputationResult, TableImputation, extend_result
from .table_input import PYTHON_SENTINEL_ADVICE, TableInput, TableOptions, accept_table


def fill(
    data: Any,
    missing: float | Sequence[float] | None = None,
    *,
    times: Any = None,
    max_gap: int | str | timedelta | None = None,
    insert_rows: bool = False,
    replace_outliers: bool = False,
    date_format: str | None = None,
    recipe: Recipe | str | Path | None = None,
    full_output: bool = False,
    **options: Unpack[TableOptions],
) -> Any:
    """Impute the missing values of a time series or table.

    A table's times, series and measurements are inferred as `inspect` shows them. Other columns,
    such as text, ids and flags, are passed through.

    Parameters
    ----------
    data : array-like, tensor, or pandas, Polars, Arrow or xarray object
        Shape (time,) or (time, columns). NaN, null and infinite values are missing.
    missing : float or sequence of float, optional
        Sentinel values that also denote a missing value. -9999 and its like are inferred, and any
        other value that looks like a sentinel is an error. `()` accepts all as measurements.
    times : array-like of shape (time,), optional
        Time of each row, as numbers in any unit or as datetimes, in any order. By default, the
        table's own times are used, or else the rows are evenly spaced.
    max_gap : int, str or timedelta, optional
        Longer runs of missing values are left as NaN: a number of time steps, or a duration such
        as "6h".
    insert_rows : bool
        Also add and impute the rows that a table's times skip.
    replace_outliers : bool
        Also replace spikes and stuck runs.
    date_format : str, optional
        The `strptime` format of dates in a text column, if it is ambiguous.
    recipe : Recipe, str or Path, optional
        A recipe, or its file, to apply in place of model selection.
    full_output : bool
        Return an `ImputationResult`, with the schema, recipe, errors and prediction intervals.
    **options
        Those of `solve`, and those of `inspect` that override the schema: `time`, `by`, `columns`,
        `ignore`, `timezone`, `column_type` and `bounds`.

    Returns
    -------
    same type as `data`, or ImputationResult
        Observed values are unchanged. Columns without any observed value are NaN.

    Raises
    ------
    InputError
        If an argument is invalid, `data` has no observed value, or an integer array would have to
        hold NaN.
    FitError
        If every candidate diverges or needs too much memory.
    """
    solver_options: dict[str, Any] = dict(options)
    overrides = SchemaOverrides.pop_from(solver_options)
    settings = Settings(**solver_options)
    filling_options = FillingOptions(max_gap, replace_outliers, estimates_error=full_output)
    source = TableInput(
        data, missing, overrides, times=times, date_format=date_format, insert_rows=insert_rows
    )
    table = source.table
    schema = accept_table(table, overrides, PYTHON_SENTINEL_ADVICE)
    filling = TableFilling(table, schema, overrides, filling_options, settings.uses_panom)
    result = solve_adapter(filling, recipe, settings, share_recipes=False)
    is_written = (table.gaps | filling.imputation.gaps) & table.is_measurement
    filled = source.restore_data(result.x, is_written)
    return _wrap_result(result, filled, filling.imputation, source) if full_output else filled


def _wrap_result(
    result: Result, filled: Any, imputation: TableImputation, source: TableInput
) -> ImputationResult:
    """Return `result` with intervals, and with all its arrays in the user's type."""
    arrays = {}
    if result.error_map is not None and result.half_width is not None:
        gaps = imputation.gaps
        lower = result.x.copy()
        upper = result.x.copy()
        lower[gaps], upper[gaps] = imputation.compute_intervals(result, gaps)
        arrays = {
            "error_map": result.error_map.astype(float),
            "half_width": result.half_width.astype(float),
            "lower": lower,
            "upper": upper,
        }
    wrapped = {name: source.wrap_array(array) for name, array in arrays.items()}
    return extend_result(result, x=filled, faults=imputation.faults, **wrapped)
