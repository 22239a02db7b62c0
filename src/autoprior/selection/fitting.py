"""Steps that every fit shares, in validation and on all the measurements."""

import numpy as np
from numpy import ndarray

from ..core import DeadlineExceeded, Fit, Problem
from ..core.fit import check_estimate_shape
from ..preprocessing.scaling import NormalizedProblem

FIT_FAILURES = (MemoryError, np.linalg.LinAlgError, FloatingPointError, DeadlineExceeded)
"""What a fit raises if it is too large, diverges or is abandoned. It then has no estimate."""


class SharedNormalization:
    """Normalizes `problem` on first use. All its fits share the result, and so its coil maps."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._cache: dict[None, NormalizedProblem] = {}

    def get_normalized(self) -> NormalizedProblem:
        """Return the same object to every thread. A lock would prevent pickling."""
        if not self._cache:
            self._cache.setdefault(None, NormalizedProblem.from_problem(self.problem))
        return self._cache[None]

    def release_memory(self) -> None:
        """Drop the normalized copy, once no fit is running."""
        self._cache.clear()


def extract_estimate(fit: Fit, normalized: NormalizedProblem, problem: Problem) -> ndarray:
    """Return the estimate of a fit to `normalized`, in the units and constraints of `problem`.

    Raises
    ------
    FloatingPointError
        If the fit has diverged.
    InputError
        If a user-defined prior gives an estimate of the wrong shape.
    """
    estimate = fit.estimate()
    check_estimate_shape(estimate, normalized.problem.operator.signal_shape)
    x = normalized.restore(estimate)
    if not np.isfinite(x).all():
        raise FloatingPointError("the fit diverged")
    return problem.enforce_constraints(x)
