"""Total variation and the wavelet Lasso, with a weight that can change during the fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..core import Fit, Hardware, Problem
from ..core.weighted import WeightedFit, WeightedPrior
from ..preprocessing.scaling import NormalizedProblem
from ..priors.sparse import SparsePrior
from ..solvers.primal_dual import PrimalDual

ITERATIONS_PER_STEP = 3
"""The primal-dual method needs more iterations than the flow's Adam."""


@dataclass(frozen=True)
class WeightedSparsePrior(WeightedPrior):
    """Adapts the sparse `prior` to the interface that PANOM needs."""

    prior: SparsePrior

    def start(self, problem: Problem, seed: int, hardware: Hardware) -> Fit:
        """Create a fit at the fixed weight of `prior`."""
        return self.prior.start(problem, seed, hardware)

    def start_batch(
        self, problems: Sequence[Problem], weights: ndarray, step_count: int, hardware: Hardware
    ) -> WeightedFit:
        """Create one primal-dual fit for each of `problems`."""
        return _SparseBatchFit(self, problems, weights)

    def compute_norms(self, signals: ndarray, problem: Problem) -> ndarray:
        """Return the 1-norm of each signal's coefficients, divided by its number of values."""
        transform = self.prior.transform(problem)
        group_norms = (np.sum(transform.forward(x) ** 2, transform.joint) ** 0.5 for x in signals)
        return np.array([norms.sum() for norms in group_norms]) / math.prod(signals.shape[1:])


class _SparseBatchFit(WeightedFit):
    def __init__(
        self, prior: WeightedSparsePrior, problems: Sequence[Problem], weights: ndarray
    ) -> None:
        self.weights = weights
        self._prior = prior
        self._problems = problems
        self._normalized = [NormalizedProblem.from_problem(problem) for problem in problems]
        transform = prior.prior.transform(problems[0])
        self._fits = [PrimalDual(each.problem, transform, 1.0) for each in self._normalized]
        self._weight_units = [fit.weight for fit in self._fits]

    def advance(self, steps: int) -> None:
        weights = self.weights.tolist()
        for fit, unit, weight in zip(self._fits, self._weight_units, weights, strict=True):
            fit.weight = unit * weight
            fit.advance(ITERATIONS_PER_STEP * steps)

    def estimate_batch(self) -> ndarray:
        pairs = zip(self._normalized, self._fits, strict=True)
        return np.array([normalized.restore(fit.estimate()) for normalized, fit in pairs])

    def compute_prior_norms(self) -> ndarray:
        return self._prior.compute_norms(self.estimate_batch(), self._problems[0])

    def compute_residual_norms(self) -> ndarray:
        norms = []
        for problem, x in zip(self._problems, self.estimate_batch(), strict=True):
            residual = (problem.operator.forward(x) - problem.y)[problem.operator.measured]
            norms.append(np.sqrt(np.mean((residual / problem.noise_std) ** 2)))
        return np.array(norms)
