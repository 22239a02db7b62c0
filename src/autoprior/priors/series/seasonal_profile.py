"""The mean and spread of a column at each phase of its cycle, by averaging over similar cycles.

A column is folded into an array of shape (cycles, period). Cycles are called days here, and seven
of them a week, but no calendar is needed: weekdays that do not differ are pooled.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy import linalg, ndimage
from scipy.optimize import nnls

from .periods import CYCLES_PER_WEEK, MIN_CYCLE_COUNT

DECAY_LENGTHS = (4, 16, 100)
"""The time constants, in cycles, of the exponential weights of the averages."""
RELATIVE_PHASE_STDS = (0, 1 / 48, 1 / 12)
"""The stds, as fractions of the period, of the Gaussians that smooth the averages over phases."""
LEVEL_STD = 4
"""The std, in cycles, of the Gaussian that estimates the level around which the profile varies."""
MIN_WEEK_COUNT = 3
ZERO_PSEUDO_COUNT = 0.05
"""The weight of a zero in each average, to which it decays far from any data."""
RELATIVE_RIDGE = 1e-3
RELATIVE_VARIANCE_PHASE_STD = 1 / 24
MIN_VARIANCE_PHASE_STD = 0.5
MIN_RELATIVE_VARIANCE = 0.03
"""Added to each phase's relative variance, so that residuals at constant phases stay bounded."""

PERIOD_MULTIPLES = (1, 2, 3, 4, 6)
MULTIPLE_ERROR_RATIO = 0.985
"""A multiple of the period replaces it if it lowers the profile's error to this fraction."""


@dataclass(frozen=True, eq=False)
class SeasonalProfile:
    """A table's seasonal `mean`, and the relative `std` of its residuals, both (rows, columns).

    The mean of a row never depends on its own cycle's shape, so the residuals of the known rows
    are distributed as those in a gap. It excludes the slowly varying level.
    """

    mean: ndarray
    std: ndarray

    @classmethod
    def from_table(cls, y: ndarray, known: ndarray, period: int) -> SeasonalProfile:
        """Estimate each column's profile from its `known` entries. `period` is in rows."""
        mean = np.zeros(y.shape)
        std = np.ones(y.shape)
        for column in np.flatnonzero(known.any(0)):
            weights = _fold_weeks(known[:, column], period)
            values = weights * _fold_weeks(y[:, column], period)
            deviations = weights * (values - _estimate_level(values, weights))
            similarity = _compute_weekday_similarity(deviations, weights)
            profile = _stack_averages(deviations, weights, similarity)
            variance = _estimate_relative_variance(deviations - profile, weights, similarity)
            mean[:, column] = profile.ravel()[: len(y)]
            std[:, column] = np.resize(np.sqrt(variance), len(y))
        return cls(mean, std)


def select_period_multiple(y: ndarray, known: ndarray, period: float) -> int:
    """Return the multiple of `period`, rounded, whose phase means best predict held-out values.

    The strongest peak of a spiky profile's spectrum is often a harmonic, such as six hours.
    """
    best_period = round(period)
    best_error = math.inf
    for multiple in PERIOD_MULTIPLES:
        candidate = round(multiple * period)
        if candidate * MIN_CYCLE_COUNT > len(y):
            break
        weights = _fold_weeks(known, candidate).reshape(-1, candidate, y.shape[1])
        values = weights * _fold_weeks(y, candidate).reshape(weights.shape)
        other_means = (values.sum(0) - values) / np.maximum(weights.sum(0) - 1, 1)
        error = np.sum(weights * (values - other_means) ** 2)
        if error < MULTIPLE_ERROR_RATIO * best_error:
            best_period = candidate
            best_error = error
    return best_period


def _fold_weeks(values: ndarray, period: int) -> ndarray:
    """Return `values`, padded with zeros, with the first axis split into (weeks, 7, period)."""
    week_count = math.ceil(len(values) / (CYCLES_PER_WEEK * period))
    padded = np.zeros((week_count * CYCLES_PER_WEEK * period, *values.shape[1:]))
    padded[: len(values)] = values
    return padded.reshape(week_count, CYCLES_PER_WEEK, period, *values.shape[1:])


def _estimate_level(values: ndarray, weights: ndarray) -> ndarray:
    """Return the local mean of `values` minus their phase means, by normalized convolution."""
    period = values.shape[-1]
    phase_means = values.sum((0, 1)) / np.maximum(weights.sum((0, 1)), 1)
    totals = np.sum([weights * (values - phase_means), weights], -1).reshape(2, -1)
    sums, counts = ndimage.gaussian_filter1d(totals, LEVEL_STD, mode="constant")
    centers = period * (np.arange(len(sums)) + 0.5)
    return np.interp(np.arange(values.size), centers, sums / (counts + 1e-3)).reshape(values.shape)


def _compute_weekday_similarity(deviations: ndarray, weights: ndarray) -> ndarray:
    """Return (7, 7) weights that fall with the squared distance between weekdays' profiles.

    The distance is net of its sampling noise, and relative to the variance within a weekday.
    """
    if len(weights) < MIN_WEEK_COUNT:
        return np.ones((CYCLES_PER_WEEK, CYCLES_PER_WEEK))
    counts = np.maximum(weights.sum(0), 1)
    means = deviations.sum(0) / counts
    degrees_of_freedom = max(np.sum(counts - 1), 1)
    variance = np.sum(weights * (deviations - means) ** 2) / degrees_of_freedom + 1e-12
    distances = np.mean((means[:, None] - means) ** 2, -1) / variance
    sampling_variances = np.mean(1 / counts, -1)
    return np.exp(-np.maximum(distances - sampling_variances[:, None] - sampling_variances, 0))


def _stack_averages(deviations: ndarray, weights: ndarray, similarity: ndarray) -> ndarray:
    """Return the non-negative least-squares combination of leave-one-cycle-out averages.

    They differ in their decay length, their smoothing over phases, and whether they pool all
    weekdays, similar ones or one.
    """
    period = weights.shape[-1]
    totals = np.stack([deviations, weights], 2)
    smoothed = [
        ndimage.gaussian_filter1d(totals, std * period, mode="wrap") if std else totals
        for std in RELATIVE_PHASE_STDS
    ]
    stacked = np.stack(smoothed, 3)
    averages = []
    for decay_length in DECAY_LENGTHS:
        poolings = [np.ones(similarity.shape)]
        if len(weights) >= MIN_WEEK_COUNT:
            poolings.append(similarity)
            if decay_length > CYCLES_PER_WEEK:
                poolings.append(np.eye(CYCLES_PER_WEEK))
        for sums in _sum_other_cycles(stacked, decay_length, np.array(poolings)):
            ratios = sums[:, :, 0] / (sums[:, :, 1] + ZERO_PSEUDO_COUNT)
            averages += [ratio.ravel() for ratio in np.moveaxis(ratios, 2, 0)]

    regressors = np.array(averages)
    known_regressors = regressors * weights.ravel()
    gram = known_regressors @ known_regressors.T
    gram += (RELATIVE_RIDGE * np.diag(gram).mean() + 1e-9) * np.eye(len(gram))
    factor = np.linalg.cholesky(gram)
    target = linalg.solve_triangular(factor, regressors @ deviations.ravel(), lower=True)
    coefficients, _ = nnls(factor.T, target, maxiter=50 * len(gram))
    return (coefficients @ regressors).reshape(weights.shape)


def _sum_other_cycles(values: ndarray, decay_length: float, poolings: ndarray) -> ndarray:
    """Sum `values`, (weeks, 7, ...), over all other cycles, for each (7, 7) matrix in `poolings`.

    A cycle's weight is ``exp(-distance / decay_length)`` times the entry for the two weekdays.
    """
    flat = values.reshape(len(values), CYCLES_PER_WEEK, -1)
    week_decay = math.exp(-CYCLES_PER_WEEK / decay_length)
    earlier = np.zeros(flat.shape)
    later = np.zeros(flat.shape)
    for week in range(1, len(flat)):
        earlier[week] = week_decay * (earlier[week - 1] + flat[week - 1])
        later[-week - 1] = week_decay * (later[-week] + flat[-week])
    offsets = np.subtract.outer(np.arange(CYCLES_PER_WEEK), np.arange(CYCLES_PER_WEEK))
    decays = np.exp(-np.hstack([offsets, np.abs(offsets), -offsets]) / decay_length)
    np.fill_diagonal(decays[:, CYCLES_PER_WEEK : 2 * CYCLES_PER_WEEK], 0)
    kernels = decays * np.tile(poolings, 3)
    sums = kernels[:, None] @ np.concatenate([earlier, flat, later], 1)
    return sums.reshape(len(poolings), *values.shape)


def _estimate_relative_variance(
    residuals: ndarray, weights: ndarray, similarity: ndarray
) -> ndarray:
    """Return the variance at each (weekday, phase), relative to its mean over all known rows."""
    squares = np.sum(weights * residuals**2, 0)
    squares /= squares.sum() / weights.sum() + 1e-12
    phase_std = max(RELATIVE_VARIANCE_PHASE_STD * weights.shape[-1], MIN_VARIANCE_PHASE_STD)
    totals = similarity @ np.stack([squares, weights.sum(0)])
    sums, counts = ndimage.gaussian_filter1d(totals, phase_std, mode="wrap")
    return (sums + 1) / (counts + 1) + MIN_RELATIVE_VARIANCE
