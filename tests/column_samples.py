"""Sample columns, and a driver of `TableImputation` for matrices."""

import numpy as np

from autoprior.api.adapter import solve_adapter
from autoprior.api.table_imputation import TableImputation, extend_result
from autoprior.runtime.settings import Settings


def make_gaps(row_count, length, spacing=37):
    """Return a mask with a run of `length` rows every `spacing` rows, away from the ends."""
    rows = np.arange(row_count)
    return (rows % spacing < length) & (rows >= spacing) & (rows < row_count - 5)


def make_solar_power(row_count):
    """Return hourly power that is 0 from 18:00 to 06:00, with a random peak on each day."""
    rng = np.random.default_rng(0)
    profile = np.sin(2 * np.pi * (np.arange(row_count) - 6) / 24).round(6).clip(min=0)
    peaks = rng.uniform(600, 1000, row_count // 24 + 1).repeat(24)[:row_count]
    return (profile * peaks * rng.uniform(0.9, 1, row_count)).round(1)


def build_imputation(values, **options):
    """Return the `TableImputation` of a vector or matrix whose NaN cells are gaps."""
    table = np.array(values, float).reshape(len(values), -1)
    return TableImputation(table, np.isnan(table), list("abcdefgh"[: table.shape[1]]), **options)


def impute_table(values, recipe=None, prior=None, study=None, **options):
    """Return an `ImputationResult` at quick effort, with arrays of shape (rows, columns)."""
    imputation = build_imputation(values, **options)
    settings = Settings(effort="quick", prior=prior, study=study)
    result = solve_adapter(imputation, recipe, settings, share_recipes=False)
    lower = result.x.copy()
    upper = result.x.copy()
    gaps = imputation.gaps
    lower[gaps], upper[gaps] = imputation.compute_intervals(result, gaps)
    return extend_result(result, lower=lower, upper=upper, faults=imputation.faults)
