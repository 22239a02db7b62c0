"""Conditions on a problem that several priors test."""

from ..core import Problem, ProblemKind

MIN_TABLE_ROWS = 24
"""The table priors need this many rows to estimate their coefficients."""
MIN_LONG_SERIES_ROWS = 500
"""From this length, a few folds and candidates suffice to impute a series."""


def is_long_series(problem: Problem) -> bool:
    """Return whether a 1D problem has at least `MIN_LONG_SERIES_ROWS` rows."""
    return problem.shape[0] >= MIN_LONG_SERIES_ROWS


def is_table_imputation(problem: Problem) -> bool:
    """Return whether a 1D problem has missing samples and at least `MIN_TABLE_ROWS` rows."""
    return problem.kind == ProblemKind.IMPUTATION and problem.shape[0] >= MIN_TABLE_ROWS
