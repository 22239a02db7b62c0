"""Stationary covariance kernels, and the estimation of their length scale and noise variance."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy.optimize import minimize
from scipy.special import softmax

from ...core import check_deadline
from .likelihood import Likelihood

KERNELS: dict[str, Callable[[ndarray], ndarray]] = {
    "matern-1/2": lambda r: np.exp(-r),
    "matern-3/2": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "matern-5/2": lambda r: (1 + 5**0.5 * r + 5 / 3 * r**2) * np.exp(-(5**0.5) * r),
    "gaussian": lambda r: np.exp(-(r**2) / 2),
}
"""The correlation at a distance of r length scales."""
MAX_GAUSSIAN_DISTANCE = 12
MAX_MATERN_DISTANCE = 60
"""Distances are clipped where the kernel is negligible, which avoids subnormal numbers."""

MIN_LENGTH_SCALE = 0.3
MIN_NOISE_VARIANCE = 1e-12
MAX_COST = 1e9
"""Replaces the infinite cost of a covariance that is not positive definite."""
GRID_SCALE_DIVISOR = 8
"""The grids of length scales end at about the largest allowed one divided by this."""

START_SCALE_COUNT = 5
START_NOISE_VARIANCES = (1e-9, 1e-3, 0.1)
SIMPLEX_OFFSETS = np.array([[0, 0], [0.7, 0], [0, -2]])
"""The initial simplex of Nelder-Mead, in (log length scale, log noise variance)."""
NELDER_MEAD_OPTIONS = {"xatol": 0.05, "fatol": 1e-4, "maxfev": 45}

POSTERIOR_SCALE_COUNT = 10
POSTERIOR_NOISE_VARIANCES = (1e-9, 0.02, 0.2)
POSTERIOR_DRAW_COUNT = 16


class CovarianceModel(NamedTuple):
    """A process of variance 1: its autocovariance at lags 0 to n, and the noise variance."""

    autocovariance: ndarray
    noise_variance: float


@dataclass(frozen=True)
class ModelFamily:
    """The covariance models that may be fitted to a series.

    Attributes
    ----------
    length : int
        The number of samples in the series.
    kernels : sequence of str
        Keys of `KERNELS`.
    max_relative_scale : float
        The largest length scale, as a fraction of `length`.
    max_noise_variance : float
        The largest noise variance, relative to the process's variance.
    is_greedy : bool
        Whether the search ends at the first kernel that is less likely than the one before it.
    """

    length: int
    kernels: Sequence[str]
    max_relative_scale: float = 2.0
    max_noise_variance: float = 1e3
    is_greedy: bool = False

    def maximize_likelihood(self, likelihood: Likelihood) -> CovarianceModel:
        """Run Nelder-Mead for each kernel from its best grid point, and return the best model."""
        max_scale = max(self.max_relative_scale * self.length, 2)
        bounds = [(MIN_LENGTH_SCALE, max_scale), (MIN_NOISE_VARIANCE, self.max_noise_variance)]
        results = {}
        for kernel in self.kernels:
            compute_cost = partial(self._compute_cost, likelihood, kernel)
            grid = self._build_grid(START_SCALE_COUNT, START_NOISE_VARIANCES)
            start = min(grid, key=compute_cost)
            results[kernel] = minimize(
                compute_cost,
                start,
                method="Nelder-Mead",
                bounds=np.log(bounds),
                options={"initial_simplex": start + SIMPLEX_OFFSETS, **NELDER_MEAD_OPTIONS},
            )
            if self.is_greedy and any(results[kernel].fun > each.fun for each in results.values()):
                break
        best_kernel = min(results, key=lambda kernel: results[kernel].fun)
        return self._build_model(best_kernel, results[best_kernel].x)

    def sample_posterior(
        self, likelihood: Likelihood, measurement_count: int
    ) -> list[tuple[float, CovarianceModel]]:
        """Return (weight, model) pairs, by systematic resampling of a grid and the optimum."""
        grid = self._build_grid(POSTERIOR_SCALE_COUNT, POSTERIOR_NOISE_VARIANCES)
        models = [self.maximize_likelihood(likelihood)]
        models += [self._build_model(kernel, point) for kernel in self.kernels for point in grid]
        costs = np.minimum([likelihood(*model) for model in models], MAX_COST)
        probabilities = softmax(-measurement_count / 2 * costs)
        quantiles = (np.arange(POSTERIOR_DRAW_COUNT) + 0.5) / POSTERIOR_DRAW_COUNT
        draws = Counter(np.searchsorted(np.cumsum(probabilities), quantiles))
        return [(count / POSTERIOR_DRAW_COUNT, models[index]) for index, count in draws.items()]

    def _compute_cost(self, likelihood: Likelihood, kernel: str, point: ndarray) -> float:
        check_deadline()
        return min(likelihood(*self._build_model(kernel, point)), MAX_COST)

    def _build_model(self, kernel: str, point: ndarray) -> CovarianceModel:
        log_scale, log_noise_variance = point
        distances = np.arange(self.length + 1) / math.exp(log_scale)
        max_distance = MAX_GAUSSIAN_DISTANCE if kernel == "gaussian" else MAX_MATERN_DISTANCE
        autocovariance = KERNELS[kernel](distances.clip(0, max_distance))
        return CovarianceModel(autocovariance, math.exp(log_noise_variance))

    def _build_grid(self, scale_count: int, noise_variances: Sequence[float]) -> ndarray:
        """Return rows of (log length scale, log noise variance)."""
        max_scale = self.length * self.max_relative_scale / GRID_SCALE_DIVISOR + 1
        scales = np.geomspace(1, max_scale, scale_count)
        allowed = [variance for variance in noise_variances if variance <= self.max_noise_variance]
        return np.log(list(itertools.product(scales, allowed)))
