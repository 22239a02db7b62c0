"""The primal-dual algorithm of Chambolle and Pock (2011) for 1-norm regularization."""

from typing import Protocol

import numpy as np
from numpy import ndarray

from ..core import Fit, Problem

NOISELESS_WEIGHT_UNIT = 0.05
"""The unit of the weight if no noise level is known, as a fraction of the signal's std."""
PRIMAL_STEP = 0.05
MAX_DENOISING_PRIMAL_STEP = 0.1
DENOISING_STEP_PER_WEIGHT = 0.25
STEP_PRODUCT = 0.5
"""The primal step times the dual step. Convergence needs <= 1/2 for two blocks of norm 1."""


class Transform(Protocol):
    """A linear sparsifying transform K."""

    norm: float
    """An upper bound on the largest singular value of K."""
    joint: tuple[int, ...]
    """The axes of the coefficients over which the penalty takes a 2-norm (group sparsity)."""

    def forward(self, x: ndarray) -> ndarray:
        """Return the coefficients K x."""

    def adjoint(self, coefficients: ndarray) -> ndarray:
        """Apply the transpose of K."""


class PrimalDual(Fit):
    """Minimize ``|A x - y|^2 / 2 + weight * |K x|_1``.

    A is scaled to norm 1 and the objective is divided by the weight, so that both dual variables
    have a magnitude of about 1.

    Parameters
    ----------
    problem : Problem
        A and y, normalized so that the signal's standard deviation is about 1.
    transform : Transform
        K.
    weight : float
        The weight in multiples of the noise std, or of `NOISELESS_WEIGHT_UNIT` without noise.
    """

    def __init__(self, problem: Problem, transform: Transform, weight: float) -> None:
        self.operator = problem.operator
        self.transform = transform
        norm = problem.operator.estimate_norm()
        self.gain = np.float32(1 / norm)
        self.y = (problem.y / norm).astype(np.float32)
        self.weight = weight * (problem.noise_std / norm or NOISELESS_WEIGHT_UNIT)
        if problem.is_denoising:
            step = DENOISING_STEP_PER_WEIGHT * self.weight
            self.primal_step = min(step, MAX_DENOISING_PRIMAL_STEP)
        else:
            self.primal_step = PRIMAL_STEP
        self.x = np.zeros(problem.operator.signal_shape, np.float32)
        if problem.operator.pointwise:
            self.x += problem.y
        self.extrapolated = self.x
        self.sparse_dual = np.zeros_like(transform.forward(self.x))
        self.data_dual = np.zeros_like(self.y)

    def advance(self, steps: int) -> None:
        """Run `steps` iterations."""
        for _ in range(steps):
            self._update_duals()
            gradient = self.transform.adjoint(self.sparse_dual)
            gradient = gradient + self.gain * self.operator.adjoint(self.data_dual)
            self.x = self.x - self.primal_step * gradient
            self.extrapolated = self.x - self.primal_step * gradient

    def _update_duals(self) -> None:
        dual_step = STEP_PRODUCT / self.primal_step
        coefficients = self.transform.forward(self.extrapolated)
        dual = self.sparse_dual + dual_step / self.transform.norm**2 * coefficients
        group_norms = np.sqrt(np.sum(dual * dual, self.transform.joint, keepdims=True))
        self.sparse_dual = dual / np.maximum(group_norms, 1)

        residual = self.gain * self.operator.forward(self.extrapolated) - self.y
        self.data_dual += dual_step * residual
        self.data_dual /= 1 + dual_step * self.weight

    def estimate(self) -> ndarray:
        """Return the current primal iterate."""
        return self.x
