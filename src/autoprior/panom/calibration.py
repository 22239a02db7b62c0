"""Calibrates PANOM by fitting simulated measurements of clean examples at several weights."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..core import Problem, ProblemKind
from .adaptive_fit import (
    MIN_NORM,
    MIN_SQUARED_ERROR,
    Calibration,
    compute_psnrs,
    get_mle_step_count,
)
from .batch_fitter import BatchFitter, FitOutcome, FitRequest
from .simulation import Simulation

PROGRESS_LABEL = "Calibrating"
COARSE_WEIGHTS = np.geomspace(0.003, 12, 7)
FINE_WEIGHT_FACTORS = 1.6 ** np.arange(-2, 4)
"""The fine grid, relative to the best of `COARSE_WEIGHTS`."""
MIN_CONTRAST = 0.15
MAX_CONTRAST = 2.0
AUGMENTED_LOSS_WEIGHT = 0.7
"""The weight in the loss of an example whose contrast was changed, relative to the others."""
MAX_CALIBRATION_VALUES = 2**17
MIN_SIGNAL_COUNT = 4
BALANCE_GRID_SIZE = 200
SLOPE_RIDGE = 1e-3
"""Regularizes the slope of the error model if the prior norms hardly vary."""
DIVERGED_SQUARED_ERROR = 1e30


def compute_calibration(fitter: BatchFitter, simulation: Simulation) -> Calibration:
    """Return the statistics that the rule of `fitter.panom` needs, for problems like these."""
    panom = fitter.panom
    signals = _build_signals(fitter, simulation)
    problems = [
        fitter.examples.apply_noise_floor(simulation.simulate_problem(x, seed))
        for seed, x in enumerate(signals)
    ]
    if panom.alpha is not None and panom.references == "clean":
        norms = fitter.prior.compute_norms(signals, problems[0])
        return _calibrate_poster_rule(fitter, problems, signals, norms)

    # The stride is odd, so that the subset has both original and augmented signals.
    subset = slice(None, None, 2 * (len(signals) // 10) + 1)
    _, coarse_errors = _fit_weight_grid(fitter, problems[subset], signals[subset], COARSE_WEIGHTS)
    weights = COARSE_WEIGHTS[coarse_errors.mean(1).argmin()] * FINE_WEIGHT_FACTORS
    outcomes, log_errors = _fit_weight_grid(fitter, problems, signals, weights)
    best_outcomes = [outcomes[row][column] for column, row in enumerate(log_errors.argmin(0))]
    norms = np.array([outcome.prior_norm for outcome in best_outcomes])
    if panom.alpha is not None:
        references = np.array([outcome.x for outcome in best_outcomes])
        return _calibrate_poster_rule(fitter, problems, references, norms)

    noise_stds = np.array([problem.noise_std for problem in problems])
    return Calibration(
        weight=float(weights[log_errors.mean(1).argmin()]),
        log_balance=_find_best_log_balance(outcomes, log_errors),
        error_model=_fit_error_model(norms, log_errors.min(0) - np.log(noise_stds)),
    )


def _build_signals(fitter: BatchFitter, simulation: Simulation) -> ndarray:
    """Return clean signals. For the default rule, those at odd indices have another contrast."""
    examples = fitter.examples.signals
    signal_size = math.prod(simulation.operator.signal_shape)
    max_count = max(MAX_CALIBRATION_VALUES // signal_size, MIN_SIGNAL_COUNT)
    signals = simulation.build_signals(examples, min(fitter.panom.count, max_count))
    if fitter.panom.alpha is None:
        originals = signals[1::2]
        means = originals.mean(tuple(range(1, signals.ndim - 1)), keepdims=True)
        contrasts = np.geomspace(MIN_CONTRAST, MAX_CONTRAST, len(originals))
        contrasts = np.expand_dims(contrasts, tuple(range(1, signals.ndim)))
        augmented = means + contrasts * (originals - means)
        signals[1::2] = np.clip(augmented, examples.min(), examples.max())
    return signals


def _fit_weight_grid(
    fitter: BatchFitter, problems: Sequence[Problem], signals: ndarray, weights: ndarray
) -> tuple[list[list[FitOutcome]], ndarray]:
    """Return the outcomes and their log RMS errors, both indexed by [weight][problem]."""
    requests = {
        (row, column): FitRequest(problem, weight)
        for row, weight in enumerate(weights.tolist())
        for column, problem in enumerate(problems)
    }
    outcomes = fitter.run_fits(PROGRESS_LABEL, requests)
    rows = [
        [outcomes[row, column] for column in range(len(problems))] for row in range(len(weights))
    ]
    squared_errors = [
        list(map(_compute_squared_error, row, signals, problems, strict=True)) for row in rows
    ]
    finite_errors = np.nan_to_num(squared_errors, nan=DIVERGED_SQUARED_ERROR)
    return rows, np.log(finite_errors.clip(MIN_SQUARED_ERROR)) / 2


def _compute_squared_error(outcome: FitOutcome, truth: ndarray, problem: Problem) -> float:
    """Return the mean squared error, in imputation over the missing samples only."""
    errors = outcome.x - truth
    if problem.kind is ProblemKind.IMPUTATION:
        errors = errors[~problem.operator.measured]
    return np.mean(errors**2)


def _find_best_log_balance(outcomes: list[list[FitOutcome]], log_errors: ndarray) -> float:
    """Return the log balance at which the interpolated log errors have the lowest sum."""
    balances = np.maximum.accumulate([[each.log_balance for each in row] for row in outcomes])
    targets = np.linspace(np.median(balances[0]), np.median(balances[-1]), BALANCE_GRID_SIZE)
    curves = zip(balances.T, log_errors.T, strict=True)
    losses = np.array([np.interp(targets, *curve) for curve in curves])
    total_losses = losses[::2].sum(0) + AUGMENTED_LOSS_WEIGHT * losses[1::2].sum(0)
    return float(targets[total_losses.argmin()])


def _fit_error_model(norms: ndarray, log_errors: ndarray) -> list[float]:
    """Return the slope, in [0, 1], and the intercept of `log_errors` against log(`norms`)."""
    log_norms = np.log(np.maximum(norms, MIN_NORM))
    covariance = np.cov(log_norms, log_errors, bias=True)[0, 1]
    slope = np.clip(covariance / (log_norms.var() + SLOPE_RIDGE), 0, 1)
    return [float(slope), float(np.mean(log_errors - slope * log_norms))]


def _calibrate_poster_rule(
    fitter: BatchFitter, problems: Sequence[Problem], references: ndarray, norms: ndarray
) -> Calibration:
    """Return Q1 and the median of Q2, for `references` whose prior norms are `norms`."""
    mle_panom = replace(fitter.panom, steps=get_mle_step_count(fitter.panom))
    requests = {index: FitRequest(problem, 0.0) for index, problem in enumerate(problems)}
    outcomes = replace(fitter, panom=mle_panom).run_fits(PROGRESS_LABEL, requests).values()
    noise_stds = np.array([problem.noise_std for problem in problems])
    psnrs = compute_psnrs(references, np.array([outcome.x for outcome in outcomes]), noise_stds)
    ratios = norms / np.maximum([outcome.prior_norm for outcome in outcomes], MIN_NORM)
    return Calibration(reference_psnrs=np.sort(psnrs).tolist(), norm_ratio=float(np.median(ratios)))
