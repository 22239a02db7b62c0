"""Small linear algebra steps of the inner loops, where SciPy's argument checks would dominate."""

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack


def multiply_rows(rows: ndarray, matrices: ndarray) -> ndarray:
    """Return ``rows[i] @ matrices[i]`` for each i, with shape (rows, columns)."""
    if rows.shape[1] == 1:
        return rows * matrices[:, 0]
    return (rows[:, None] @ matrices)[:, 0]


def factor_cholesky(matrix: ndarray) -> ndarray:
    """Return the lower Cholesky factor of the symmetric `matrix`, which it may overwrite.

    Raises
    ------
    LinAlgError
        If `matrix` is not positive definite.
    """
    factor, status = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if status:
        raise np.linalg.LinAlgError(f"dpotrf failed with status {status}")
    return factor


def solve_banded_cholesky(factor: ndarray, target: ndarray) -> ndarray:
    """Solve a system, given the lower factor from `scipy.linalg.cholesky_banded`."""
    return lapack.dpbtrs(factor, target, lower=True)[0]
