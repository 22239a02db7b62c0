"""The smoothness prior: Tikhonov regularization of derivatives."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import ClassVar, Self

from numpy import ndarray
from scipy import sparse
from scipy.sparse.linalg import splu

from ..core import Direct, Fit, Hardware, Prior, Problem, ProblemKind, Shape, check_deadline
from ..numerics.conjugate_gradient import solve_conjugate_gradient
from ..numerics.dct import apply_dct_filter, compute_laplacian_spectrum
from ..numerics.masks import collapse_identical_channels, interpolate_columns
from ..search import Axis, Space
from .setting_checks import check_integer, check_number, check_positive

MAX_DEGREE = 3
NOISELESS_WEIGHT_UNIT = 1e-4
"""The unit of `weight` if no noise level is known, as a fraction of the signal's variance."""
MIN_RELATIVE_WEIGHT = 1e-10
"""Relative to the operator's peak response. A smaller weight would amplify rounding errors."""
SOLVER_STEPS = 40
VOLUME_SOLVER_STEPS = 2000
VOLUME_SOLVER_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Smoothness(Prior):
    """Minimize ``|A x - y|^2 + weight * x' (L + tension)^(degree - 1) L x``, with L the Laplacian.

    Noiseless samples are interpolated: linearly in a series at degree 1, and biharmonically in an
    image at degree 2. The penalty is diagonal in k-space, so there the result is zero filling.

    Parameters
    ----------
    degree : int
        The order of the penalized derivative, from 1 to 3.
    tension : float
        The weight of lower derivatives, >= 0, which limits overshoot in large gaps.
    weight : float
        In multiples of the noise variance or, if none is known, of 1e-4 of the signal's variance.

    Raises
    ------
    InputError
        If a setting is out of range.
    """

    name: ClassVar[str] = "smoothness"
    rank: ClassVar[int] = 0
    supported_ndims: ClassVar[tuple[int, ...]] = (1, 2, 3)

    degree: int = 1
    tension: float = 0.0
    weight: float = 10.0

    def __post_init__(self) -> None:
        check_integer(self, "degree", 1, MAX_DEGREE)
        check_number(self, "tension", 0)
        check_positive(self, "weight")

    @classmethod
    def get_baseline(cls, problem: Problem) -> Self:
        """Return the conventional method: linear interpolation in 1D, and biharmonic otherwise."""
        return cls(degree=1 if problem.ndim == 1 else 2)

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return the degrees, with tensions for interpolation and weights otherwise."""
        if problem.has_exact_samples:
            return Space(degree=Axis((1, 2)), tension=Axis((0.0, 0.2)))
        max_exponent = 7 if problem.ndim == 1 else 3
        weights = tuple(10.0**exponent for exponent in range(-1, max_exponent + 1))
        return Space(degree=Axis((1, 2)), weight=Axis(weights))

    def canonicalize(self, problem: Problem) -> Self:
        """Drop `tension` at degree 1, where it has no effect."""
        return replace(self, tension=0.0) if self.degree == 1 else self

    def start(self, problem: Problem, seed: int, hardware: Hardware) -> Fit:
        """Create a one-step fit."""
        return Direct(partial(self.solve, problem))

    def solve(self, problem: Problem) -> ndarray:
        """Return the minimizer, of shape ``(*problem.shape, problem.channels)``."""
        weight = self.weight * problem.noise_std**2
        match problem.kind:
            case ProblemKind.IMPUTATION:
                return self._interpolate(problem, weight)
            case ProblemKind.KSPACE:
                return problem.operator.adjoint(problem.y)
            case ProblemKind.DENOISING:
                penalty = self._compute_penalty_spectrum(problem.shape)
                return apply_dct_filter(problem.y, 1 / (1 + weight * penalty))
            case _:
                return self._invert_operator(problem, weight)

    def _compute_penalty_spectrum(self, shape: Shape) -> ndarray:
        laplacian = compute_laplacian_spectrum(shape)
        return (laplacian + self.tension) ** (self.degree - 1) * laplacian

    def _build_penalty_matrix(self, shape: Shape) -> sparse.csr_array:
        penalty = laplacian = _build_laplacian(shape)
        for _ in range(self.degree - 1):
            penalty = laplacian @ penalty + self.tension * penalty
        return penalty

    def _invert_operator(self, problem: Problem, weight: float) -> ndarray:
        response = problem.operator.estimate_spectral_response()
        peak = response.max()
        relative_weight = weight / (peak or 1) or NOISELESS_WEIGHT_UNIT * self.weight
        weight = max(relative_weight, MIN_RELATIVE_WEIGHT) * peak
        penalty = weight * self._compute_penalty_spectrum(problem.shape)
        return problem.operator.solve_regularized(problem.y, penalty, response, steps=SOLVER_STEPS)

    def _interpolate(self, problem: Problem, weight: float) -> ndarray:
        """Solve one sparse system for each distinct mask of the channels."""
        if problem.ndim == 1 and self.degree == 1 and not weight:
            return interpolate_columns(problem.y, problem.operator.measured)
        # LU takes as long for large gaps as for small ones, but its fill-in is too large in 3D.
        solve_system = _solve_by_lu if problem.ndim <= 2 else _solve_iteratively
        penalty = self._build_penalty_matrix(problem.shape)
        masks = collapse_identical_channels(problem.operator.measured)
        mask_count = masks.shape[-1]
        x = problem.y.reshape(-1, mask_count, problem.channels // mask_count).copy()
        for index, known in enumerate(masks.reshape(len(x), -1).T):
            check_deadline()
            if not known.any():
                continue
            if weight:
                system = weight * penalty + sparse.diags_array(known.astype(float))
                x[:, index] = solve_system(system, x[:, index])
            elif not known.all():
                missing_rows = penalty[~known]
                target = -missing_rows @ x[:, index]
                x[~known, index] = solve_system(missing_rows[:, ~known], target)
        return x.reshape(problem.y.shape)


def _build_laplacian(shape: Shape) -> sparse.csr_array:
    """Return the negative Laplacian with reflecting boundaries, for signals in C order."""
    differences = [sparse.eye_array(n - 1, n, k=1) - sparse.eye_array(n - 1, n) for n in shape]
    per_axis = [difference.T @ difference for difference in reversed(differences)]
    return sparse.csr_array(reduce(sparse.kronsum, per_axis))


def _solve_by_lu(system: sparse.csr_array, target: ndarray) -> ndarray:
    factors = splu(
        sparse.csc_array(system),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    return factors.solve(target)


def _solve_iteratively(system: sparse.csr_array, target: ndarray) -> ndarray:
    """Run conjugate gradients with a Jacobi preconditioner; `target` is (unknowns, channels)."""
    diagonal = system.diagonal()[:, None]

    def apply_system(x: ndarray) -> ndarray:
        check_deadline()
        return system @ x

    return solve_conjugate_gradient(
        apply_system,
        target.astype(float),
        steps=VOLUME_SOLVER_STEPS,
        precondition=lambda residual: residual / diagonal,
        tolerance=VOLUME_SOLVER_TOLERANCE,
    )
