"""The conjugate gradient method for arrays of any shape."""

from collections.abc import Callable

from numpy import ndarray
from scipy.sparse.linalg import LinearOperator, cg


def solve_conjugate_gradient(
    apply: Callable[[ndarray], ndarray],
    target: ndarray,
    steps: int,
    precondition: Callable[[ndarray], ndarray] | None = None,
    tolerance: float = 1e-6,
) -> ndarray:
    """Solve ``apply(x) = target``, starting from zero.

    Parameters
    ----------
    apply : callable
        A symmetric positive definite linear map on arrays of the shape of `target`.
    target : ndarray
        The right-hand side.
    steps : int
        The maximum number of iterations.
    precondition : callable, optional
        An approximate inverse of `apply`.
    tolerance : float
        The residual norm at which to stop, relative to the norm of `target`.

    Returns
    -------
    ndarray
        The last iterate, whether or not it converged, with the shape of `target`.
    """
    system = _wrap_function(apply, target)
    preconditioner = None if precondition is None else _wrap_function(precondition, target)
    solution, _ = cg(system, target.ravel(), rtol=tolerance, maxiter=steps, M=preconditioner)
    return solution.reshape(target.shape)


def _wrap_function(function: Callable[[ndarray], ndarray], template: ndarray) -> LinearOperator:
    """Wrap a map on arrays like `template` as a SciPy operator on flat vectors."""
    return LinearOperator(
        (template.size, template.size),
        lambda vector: function(vector.reshape(template.shape)).ravel(),
        dtype=template.dtype,
    )
