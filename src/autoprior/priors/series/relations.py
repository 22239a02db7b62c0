"""The relations prior: each column is a smooth function of the others, plus an AR(1) error."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from numpy import ndarray

from ...core import Direct, Fit, Hardware, Prior, Problem, check_deadline
from ...search import Axis, Space
from ..conditions import is_table_imputation
from ..setting_checks import check_flags
from .autoregression import Autoregression
from .columns import iterate_incomplete_groups
from .periods import build_sinusoids, find_periods

AUTOREGRESSION_ROUNDS = 3
MIN_ADJACENT_PAIRS = 20
"""A column with fewer pairs of adjacent known values keeps the autoregression's estimate."""
HARMONIC_COUNT = 4

FEATURE_COUNT = 128
FREQUENCY_SCALE = 0.6
FREQUENCY_LOG_STD = 0.5
"""The median and log std of the scale of each random feature's frequencies."""
SEASONAL_INPUT_SCALE = 0.3
"""The weight of the phase of the period among the kernel's inputs."""
IMPUTED_INPUT_PENALTY = 5
"""A row whose relevant inputs are all imputed has a weight of 1 / (1 + this)."""

# Ridge penalties, in multiples of the innovation variance.
LEVEL_RIDGE = 5.0
DIFFERENCE_AND_SEASONAL_RIDGE = 30.0
INTERCEPT_RIDGE = 0.01
FEATURE_RIDGE = 1.0
INITIAL_VARIANCE_FRACTION = 0.1
MIN_VARIANCE = 1e-8
INITIAL_CORRELATION = 0.8
MAX_CORRELATION = 0.995
CORRELATION_UPDATE_COUNT = 2
VARIANCE_UPDATE_COUNT = 2
BLOCK_ROWS = 1024
"""Rows of the design matrix are processed in blocks, so that it is never copied whole."""


@dataclass(frozen=True)
class Relations(Prior):
    """Kernel regression by random Fourier features (Rahimi and Recht, 2007), with AR(1) errors.

    An `Autoregression` first imputes the table, which supplies the inputs that are missing too.

    Parameters
    ----------
    memory : bool
        Whether that autoregression uses long lags, instead of a weekly profile.
    warp : bool
        Whether that autoregression uses a Box-Cox transform.

    Raises
    ------
    InputError
        If a setting is not a boolean.
    """

    name: ClassVar[str] = "relations"
    rank: ClassVar[int] = 5
    supported_ndims: ClassVar[tuple[int, ...]] = (1,)

    memory: bool = False
    warp: bool = True

    def __post_init__(self) -> None:
        check_flags(self, "memory", "warp")

    @classmethod
    def suits(cls, problem: Problem) -> bool:
        """Return whether the problem is the imputation of a table with enough rows."""
        return is_table_imputation(problem)

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return both values of each flag."""
        return Space(memory=Axis((False, True)), warp=Axis((False, True)))

    def start(self, problem: Problem, seed: int, hardware: Hardware) -> Fit:
        """Create a one-step fit."""
        return Direct(partial(self.impute_table, problem.y, problem.operator.measured, seed))

    def impute_table(self, y: ndarray, known: ndarray, seed: int) -> ndarray:
        """Return `y`, (rows, columns), with the entries imputed where `known` is false."""
        autoregression = Autoregression(
            memory=self.memory, weekly=not self.memory, warp=self.warp, rounds=AUTOREGRESSION_ROUNDS
        )
        initial = autoregression.impute_table(y, known)
        if y.shape[1] == 1:  # A recipe of several series may be applied to one.
            return initial
        x = initial.copy()
        rng = np.random.default_rng(seed)
        for group in iterate_incomplete_groups(initial, known):
            seasonal = _build_seasonal_inputs(initial[:, group])
            for column in group:
                check_deadline()
                known_rows = known[:, column]
                pair_count = np.sum(known_rows[1:] & known_rows[:-1])
                if known_rows.all() or pair_count < MIN_ADJACENT_PAIRS:
                    continue
                others = group[group != column]
                x[~known_rows, column] = _predict_column(
                    target=initial[:, column],
                    known=known_rows,
                    inputs=initial[:, others],
                    known_inputs=known[:, others],
                    seasonal=seasonal,
                    rng=rng,
                )
        return x


def _build_seasonal_inputs(x: ndarray) -> ndarray:
    """Return sinusoids of amplitude 1 at the harmonics of the strongest period, if there is one."""
    fundamentals = 1 / np.array(find_periods(x)[:1])
    frequencies = np.outer(np.arange(1, HARMONIC_COUNT + 1), fundamentals).ravel()
    return build_sinusoids(len(x), frequencies) / 2**0.5


def _predict_column(
    target: ndarray,
    known: ndarray,
    inputs: ndarray,
    known_inputs: ndarray,
    seasonal: ndarray,
    rng: np.random.Generator,
) -> ndarray:
    """Return the prediction of `target` from `inputs`, (rows, inputs), where `known` is false."""
    row_count, input_count = inputs.shape
    differences = np.diff(inputs, axis=0, prepend=inputs[:1], append=inputs[-1:])
    intercept = np.ones((row_count, 1))
    linear_design = np.hstack([inputs, differences[:-1], differences[1:], seasonal, intercept])
    ridges = np.full(linear_design.shape[1], DIFFERENCE_AND_SEASONAL_RIDGE)
    ridges[:input_count] = LEVEL_RIDGE
    ridges[-1] = INTERCEPT_RIDGE
    coefficients, correlation = _fit_regression(
        linear_design, target, known, np.ones(row_count), ridges, INITIAL_CORRELATION
    )

    # Inputs with large linear coefficients get short length scales.
    relevance = np.abs(coefficients[:input_count]) + 1e-9
    relevance /= np.linalg.norm(relevance)
    scaled_inputs = inputs * (relevance / relevance.sum()) ** 0.5
    fundamental = seasonal[:, ::HARMONIC_COUNT]
    kernel_inputs = np.hstack([scaled_inputs, SEASONAL_INPUT_SCALE * fundamental])
    design = _append_fourier_features(linear_design, kernel_inputs, rng)
    ridges = np.r_[ridges, np.full(FEATURE_COUNT, FEATURE_RIDGE)]
    row_weights = 1 / (1 + IMPUTED_INPUT_PENALTY * (~known_inputs @ relevance**2))
    coefficients, correlation = _fit_regression(
        design, target, known, row_weights, ridges, correlation
    )
    fitted = design @ coefficients
    return fitted[~known] + _interpolate_errors(target - fitted, known, correlation)


def _append_fourier_features(design: ndarray, inputs: ndarray, rng: np.random.Generator) -> ndarray:
    """Return `design` with `FEATURE_COUNT` features of a scale mixture of Gaussian kernels."""
    scales = FREQUENCY_SCALE * np.exp(rng.normal(0, FREQUENCY_LOG_STD, FEATURE_COUNT))
    frequencies = rng.standard_normal((inputs.shape[1], FEATURE_COUNT)) * scales
    phases = rng.uniform(0, 2 * np.pi, FEATURE_COUNT)
    extended = np.pad(design, [(0, 0), (0, FEATURE_COUNT)])
    for start in range(0, len(design), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        angles = (inputs[rows] @ frequencies + phases).astype(np.float32)
        extended[rows, -FEATURE_COUNT:] = np.cos(angles) * (2 / FEATURE_COUNT) ** 0.5
    return extended


def _fit_regression(
    design: ndarray,
    target: ndarray,
    known: ndarray,
    row_weights: ndarray,
    ridges: ndarray,
    correlation: float,
) -> tuple[ndarray, float]:
    """Fit a ridge regression with AR(1) errors by Cochrane-Orcutt iteration on the known rows.

    Return the coefficients and the errors' lag-1 correlation, which starts from `correlation`.
    """
    times = np.flatnonzero(known)
    current = times[1:]
    previous = times[:-1]
    pair_weights = row_weights[current] * row_weights[previous]
    for _ in range(CORRELATION_UPDATE_COUNT):
        pair_correlations = correlation ** (current - previous)
        scales = np.sqrt(pair_weights * (1 - correlation**2) / (1 - pair_correlations**2))
        whitened_target = (target[current] - pair_correlations * target[previous]) * scales

        gram = np.zeros((design.shape[1], design.shape[1]))
        moments = np.zeros(design.shape[1])
        for start in range(0, len(current), BLOCK_ROWS):
            pairs = slice(start, start + BLOCK_ROWS)
            rows = design[times[start : start + BLOCK_ROWS + 1]]
            whitened = rows[:-1] * -pair_correlations[pairs, None]
            whitened += rows[1:]
            whitened *= scales[pairs, None]
            gram += whitened.T @ whitened
            moments += whitened_target[pairs] @ whitened
        variance = INITIAL_VARIANCE_FRACTION * np.mean(whitened_target**2) + MIN_VARIANCE
        for _ in range(VARIANCE_UPDATE_COUNT):
            coefficients = np.linalg.solve(gram + np.diag(ridges * variance), moments)
            errors = target - design @ coefficients
            innovations = (errors[current] - pair_correlations * errors[previous]) * scales
            variance = np.mean(innovations**2) + MIN_VARIANCE
        lagged_errors = pair_weights * (current - previous == 1) * errors[previous]
        slope = lagged_errors @ errors[current] / (lagged_errors @ errors[previous] + 1e-30)
        correlation = float(np.clip(slope, 0, MAX_CORRELATION))
    return coefficients, correlation


def _interpolate_errors(errors: ndarray, known: ndarray, correlation: float) -> ndarray:
    """Return the conditional mean of an AR(1) error at each missing row, given its gap's ends."""
    times = np.flatnonzero(known)
    missing_times = np.flatnonzero(~known)
    next_indices = np.searchsorted(times, missing_times)
    left_times = times[np.maximum(next_indices - 1, 0)]
    right_times = times[np.minimum(next_indices, len(times) - 1)]
    # The correlation with each end, which is zero where the gap reaches the table's edge.
    left = correlation ** np.abs(missing_times - left_times) * (next_indices > 0)
    right = correlation ** np.abs(right_times - missing_times) * (next_indices < len(times))
    left_term = left * (1 - right * right) * errors[left_times]
    right_term = right * (1 - left * left) * errors[right_times]
    return (left_term + right_term) / (1 - (left * right) ** 2)
