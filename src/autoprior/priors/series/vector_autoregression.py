"""A vector autoregression with seasonal terms, fitted to a table with missing values.

The model is ``x[t] W = sum_b (filter b of x)[t] A[b] + seasonal[t] + white noise``. Fitting
alternates between its coefficients and the most likely values of the missing entries.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy import ndarray
from scipy import fft, linalg

from ...core import check_deadline
from ...numerics.conjugate_gradient import solve_conjugate_gradient
from ...numerics.masks import interpolate_columns
from .linear_algebra import factor_cholesky, multiply_rows, solve_banded_cholesky
from .regressors import (
    SHORT_LAG_COUNT,
    build_seasonal_terms,
    compute_frequency_responses,
    compute_lagged_columns,
    select_lag_filters,
)

BURN_IN_ROWS = 48
"""Missing rows that are prepended, so that the series need not start at its mean."""
STUDENT_T_DEGREES = 3
"""Degrees of freedom of the Student t row weights, which limit the influence of outliers."""
INITIAL_IMPUTED_ROW_WEIGHT = 0.01
MAX_IMPUTED_ROW_WEIGHT = 0.3
IMPUTED_ROW_WEIGHT_EXPONENT = 4
"""After the first round, an imputed row has the table's known fraction to this power as weight."""
SOLVER_STEPS = 30
SOLVER_TOLERANCE = 5e-3

# Ridge penalties of the preliminary fit, from which the whitening is taken.
PRELIMINARY_SHORT_LAG_RIDGES = (0.01, 1, 1)
PRELIMINARY_LONG_LAG_RIDGE = 10
PRELIMINARY_SEASONAL_RIDGE = 100
# Initial ridge penalties of each column's equation, which the evidence then adjusts.
SAME_COLUMN_RIDGE = 30.0
CROSS_COLUMN_RIDGE = 900.0
SEASONAL_RIDGE = 300.0
FIRST_LAG_RIDGE_DIVISOR = 10
SAME_COLUMN_FIRST_LAG_RIDGE = 0.01
EVIDENCE_UPDATE_COUNT = 2
HYPERPRIOR_WEIGHT = 0.5
"""The weight of the initial penalty in the evidence update, as a number of coefficients."""


def impute_by_autoregression(
    y: ndarray,
    known: ndarray,
    periods: Sequence[float],
    *,
    long_lags: bool,
    weekly: bool,
    principal_axes: bool,
    rounds: int,
) -> ndarray:
    """Impute a table's missing entries.

    Parameters
    ----------
    y : ndarray of shape (rows, columns)
        The table.
    known : ndarray of bool, shape (rows, columns)
        The measured entries.
    periods : sequence of float
        The seasonal periods in rows, the strongest first.
    long_lags : bool
        Whether means over longer ranges of lags are regressors.
    weekly : bool
        Whether the seasonal terms include a profile over seven periods.
    principal_axes : bool
        Whether coefficients shrink toward independent principal components of the residuals.
    rounds : int
        The number of alternations between fitting and imputation.

    Returns
    -------
    ndarray of shape (rows, columns)
    """
    padding = [(BURN_IN_ROWS, 0), (0, 0)]
    x = np.pad(interpolate_columns(y, known), padding)
    missing = np.pad(~known, padding, constant_values=True)
    filters = select_lag_filters(len(y), periods[0] if periods else None, long_lags)
    responses = compute_frequency_responses(filters, len(x))
    sinusoids, sinusoid_groups = build_seasonal_terms(len(x), periods, weekly)

    known_fractions = 1 - missing.mean(1)
    is_table_row = np.arange(len(x)) >= BURN_IN_ROWS
    weights = known_fractions * np.roll(known_fractions, 1)
    weights += INITIAL_IMPUTED_ROW_WEIGHT * is_table_row
    min_weight = min(MAX_IMPUTED_ROW_WEIGHT, known_fractions.mean() ** IMPUTED_ROW_WEIGHT_EXPONENT)
    base_weights = is_table_row * np.maximum(known_fractions, min_weight)
    for _ in range(rounds):
        check_deadline()
        model = _fit_model(
            x, weights, filters, responses, sinusoids, sinusoid_groups, principal_axes
        )
        squared_errors = np.mean(model.compute_innovations(x) ** 2, 1)
        weights = base_weights * (STUDENT_T_DEGREES + 1) / (STUDENT_T_DEGREES + squared_errors)
        x = model.impute_missing(x, missing)
    return x[BURN_IN_ROWS:]


@dataclass(frozen=True, eq=False)
class _Model:
    responses: ndarray  # (frequencies, filters)
    whitening: ndarray  # (columns, columns)
    coefficients: ndarray  # (filters * columns, columns)
    seasonal: ndarray  # (rows, columns)

    def compute_innovations(self, x: ndarray) -> ndarray:
        """Return the white noise that the model needs to produce `x`."""
        return _apply_transfer(self.transfer, x) - self.seasonal

    @cached_property
    def transfer(self) -> ndarray:
        """The frequency response, (frequencies, columns, columns), of the whitening filter."""
        count = len(self.whitening)
        lagged = self.responses @ self.coefficients.reshape(-1, count * count)
        return self.whitening - lagged.reshape(-1, count, count)

    def factor_preconditioner(self, missing: ndarray) -> ndarray:
        """Return the banded Cholesky factor of the missing entries' precision at the short lags."""
        count = missing.shape[1]
        short_lags = self.coefficients[: SHORT_LAG_COUNT * count].reshape(-1, count, count)
        taps = [self.whitening, *-short_lags]
        blocks = np.zeros((len(taps) + 1, count, count))  # The last is for all longer lags.
        for lag in range(len(taps)):
            blocks[lag] = sum(a @ b.T for a, b in zip(taps[lag:], taps, strict=False))
        times, columns = missing.nonzero()
        indices = np.arange(len(times))
        bandwidth = (np.searchsorted(times, times + len(taps)) - indices).max()
        later = np.minimum(indices + np.arange(bandwidth)[:, None], indices[-1])
        bands = blocks[np.minimum(times[later] - times, len(taps)), columns, columns[later]]
        bands[0] *= 1 + 1e-8
        return linalg.cholesky_banded(bands, lower=True)

    def impute_missing(self, x: ndarray, missing: ndarray) -> ndarray:
        """Return `x` with the most likely values at its `missing` entries."""

        # The right-hand side is in double precision, so rounding affects only the update.
        transfer = self.transfer.astype(np.complex64)
        adjoint_transfer = np.ascontiguousarray(transfer.conj().mT)
        indices = np.flatnonzero(missing)

        def scatter_unknowns(unknowns: ndarray) -> ndarray:
            table = np.zeros(x.size, unknowns.dtype)
            table[indices] = unknowns
            return table.reshape(x.shape)

        def apply_precision(unknowns: ndarray) -> ndarray:
            check_deadline()
            innovations = _apply_transfer(transfer, scatter_unknowns(unknowns.astype(np.float32)))
            return _apply_transfer(adjoint_transfer, innovations).take(indices).astype(float)

        gradient = _apply_transfer(self.transfer.conj().mT, self.compute_innovations(x))
        update = solve_conjugate_gradient(
            apply_precision,
            -gradient.take(indices),
            steps=SOLVER_STEPS,
            precondition=partial(solve_banded_cholesky, self.factor_preconditioner(missing)),
            tolerance=SOLVER_TOLERANCE,
        )
        return x + scatter_unknowns(update)


def _apply_transfer(transfer: ndarray, x: ndarray) -> ndarray:
    """Filter the rows of `x` by the matrix at each frequency, with zeros outside the table."""
    spectrum = fft.rfft(x, 2 * len(transfer) - 2, axis=0)
    return fft.irfft(multiply_rows(spectrum, transfer), axis=0)[: len(x)]


def _fit_model(
    x: ndarray,
    weights: ndarray,
    filters: Sequence[Sequence[int]],
    responses: ndarray,
    sinusoids: ndarray,
    sinusoid_groups: ndarray,
    principal_axes: bool,
) -> _Model:
    """Fit the coefficients to a complete table by ridge regression with row `weights`."""
    column_count = x.shape[1]
    filter_count = responses.shape[1]
    term_count = len(sinusoid_groups)
    lagged = compute_lagged_columns(filters, x)
    design = np.hstack([lagged, sinusoids])
    weighted_design = design * np.sqrt(weights)[:, None]
    gram = weighted_design.T @ weighted_design
    moments = design.T @ (weights[:, None] * x)

    # A preliminary fit gives coordinates in which the columns' equations are independent, so that
    # each can have its own penalties.
    filter_ridges = np.full(filter_count, float(PRELIMINARY_LONG_LAG_RIDGE))
    filter_ridges[:SHORT_LAG_COUNT] = PRELIMINARY_SHORT_LAG_RIDGES
    seasonal_ridges = np.full(term_count, PRELIMINARY_SEASONAL_RIDGE)
    ridges = np.r_[filter_ridges.repeat(column_count), seasonal_ridges]
    residuals = x - design @ np.linalg.solve(gram + np.diag(ridges), moments)
    whitening = _compute_whitening(residuals, weights, principal_axes)
    basis = np.eye(len(gram))
    for start in range(0, lagged.shape[1], column_count):
        basis[start : start + column_count, start : start + column_count] = whitening
    gram = basis.T @ gram @ basis
    gram += 1e-12 * np.diag(np.diag(gram))
    moments = basis.T @ moments @ whitening

    coefficients = np.empty(moments.shape)
    for column in range(column_count):
        groups, ridges = _build_penalties(column, column_count, filter_count, sinusoid_groups)
        coefficients[:, column] = _solve_adaptive_ridge(gram, moments[:, column], groups, ridges)
    coefficients = basis @ coefficients

    correction = _compute_whitening(x @ whitening - design @ coefficients, weights)
    lag_coefficients, seasonal_coefficients = np.split(coefficients @ correction, [lagged.shape[1]])
    seasonal = sinusoids @ seasonal_coefficients
    return _Model(responses, whitening @ correction, lag_coefficients, seasonal)


def _build_penalties(
    column: int, column_count: int, filter_count: int, sinusoid_groups: ndarray
) -> tuple[ndarray, ndarray]:
    """Return the shrinkage group and initial ridge of each regressor in one column's equation."""
    is_cross_column = np.tile(np.arange(column_count) != column, filter_count)
    lag_groups = 2 * np.arange(filter_count).repeat(column_count) + is_cross_column
    lag_ridges = np.where(is_cross_column, CROSS_COLUMN_RIDGE, SAME_COLUMN_RIDGE)
    lag_ridges[:column_count] /= FIRST_LAG_RIDGE_DIVISOR
    lag_ridges[column] = SAME_COLUMN_FIRST_LAG_RIDGE
    groups = np.r_[lag_groups, 2 * filter_count + sinusoid_groups]
    return groups, np.r_[lag_ridges, np.full(len(sinusoid_groups), SEASONAL_RIDGE)]


def _compute_whitening(
    residuals: ndarray, weights: ndarray, principal_axes: bool = False
) -> ndarray:
    """Return W such that ``residuals @ W`` is white: PCA if `principal_axes`, otherwise ZCA."""
    values, vectors = np.linalg.eigh((residuals.T * weights) @ residuals / weights.sum())
    scaled = vectors / np.sqrt(np.maximum(values, 1e-6 * values[-1] + 1e-12))
    return scaled if principal_axes else scaled @ vectors.T


def _solve_adaptive_ridge(
    gram: ndarray, moments: ndarray, groups: ndarray, initial_ridges: ndarray
) -> ndarray:
    """Solve a ridge regression with each group's penalty set by MacKay's evidence update."""
    ridges = initial_ridges
    for _ in range(EVIDENCE_UPDATE_COUNT):
        factor = factor_cholesky(gram + np.diag(ridges))
        inverse_factor, _ = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)
        coefficients = inverse_factor.T @ (inverse_factor @ moments)
        degrees_of_freedom = np.maximum(
            1 - ridges * np.vecdot(inverse_factor.T, inverse_factor.T), 0
        )
        group_degrees = np.bincount(groups, degrees_of_freedom)[groups] + HYPERPRIOR_WEIGHT
        group_energies = np.bincount(groups, coefficients**2)[groups]
        ridges = group_degrees / (group_energies + HYPERPRIOR_WEIGHT / initial_ridges)
    return linalg.lapack.dpotrs(factor_cholesky(gram + np.diag(ridges)), moments, lower=True)[0]
