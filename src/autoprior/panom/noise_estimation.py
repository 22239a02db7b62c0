"""Estimates the noise that a fit under PANOM assumes, if the problem has no noise model."""

from dataclasses import replace

import numpy as np

from ..core import Noise, Problem
from ..noise.estimation import estimate_noise, estimate_variance_from_residuals
from ..operators import Subset
from ..preprocessing.deblurring import preprocess_deblurring_problem
from .batch_fitter import BatchFitter, FitRequest

RELATIVE_NOISE_STDS = np.geomspace(0.05, 1.6, 6)
"""The noise levels that are cross-validated, as fractions of the examples' measured std."""
CROSS_VALIDATION_WEIGHT = 0.3
"""The prior's weight in those fits."""
FOLD_COUNT = 8
EVALUATED_FOLD_COUNT = 3
MIN_MEASUREMENT_COUNT = 16


def attach_noise_model(problem: Problem, fitter: BatchFitter) -> Problem:
    """Return the normalized `problem` with its given noise model, or with an estimated one.

    Noisy and blurred signals show their noise directly, and global operators are cross-validated.
    Gaps and downsampling are taken as exact.
    """
    is_local = bool(problem.operator.stride)
    problem = preprocess_deblurring_problem(problem)
    if problem.is_denoising:
        return replace(problem, noise=problem.noise or estimate_noise(problem.y))
    if problem.noise or is_local or problem.y.size < MIN_MEASUREMENT_COUNT:
        return problem
    return replace(problem, noise=_cross_validate_noise(problem, fitter))


def _cross_validate_noise(problem: Problem, fitter: BatchFitter) -> Noise:
    """Estimate the noise from the residuals of the fits that best predict held-out measurements."""
    operator = problem.operator
    order = np.random.default_rng(0).permutation(problem.y.size).reshape(problem.y.shape)
    holdout_masks = [order % FOLD_COUNT == fold for fold in range(EVALUATED_FOLD_COUNT)]
    training_operators = [Subset(operator, ~mask) for mask in holdout_masks]
    stds = RELATIVE_NOISE_STDS * fitter.examples.std * operator.estimate_gain()
    requests = {
        (level, fold): FitRequest(Problem(subset, problem.y, Noise(std)), CROSS_VALIDATION_WEIGHT)
        for level, std in enumerate(stds)
        for fold, subset in enumerate(training_operators)
    }
    squares = np.empty((len(stds), EVALUATED_FOLD_COUNT, *problem.y.shape))
    for key, outcome in fitter.run_fits("Estimating the noise", requests).items():
        squares[key] = (operator.forward(outcome.x) - problem.y) ** 2
    is_holdout = np.array(holdout_masks)
    best_squares = squares[squares[:, is_holdout].sum(1).argmin()]
    variance = estimate_variance_from_residuals(
        best_squares[is_holdout].mean(), best_squares[~is_holdout].mean()
    )
    return Noise(variance**0.5)
