"""The total variation prior, for piecewise constant signals."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy import ndarray

from ..core import Problem
from ..solvers.primal_dual import Transform
from .sparse import SparsePrior


@dataclass(frozen=True)
class TotalVariation(SparsePrior):
    """Isotropic total variation (Rudin, Osher and Fatemi, 1992): the sum of gradient magnitudes.

    In images and volumes the magnitude is taken over all channels, so that they have common edges.

    Parameters
    ----------
    weight : float
        In multiples of the noise std or, if none is known, of 0.05 of the signal's std.
    """

    name: ClassVar[str] = "tv"
    rank: ClassVar[int] = 2
    supported_ndims: ClassVar[tuple[int, ...]] = (1, 2, 3)

    def transform(self, problem: Problem) -> Transform:
        """Return the finite-difference gradient."""
        return _Gradient(problem.ndim)


class _Gradient:
    """Forward differences, of shape (ndim, *shape, channels) and zero at each axis's last index."""

    def __init__(self, ndim: int) -> None:
        self.ndim = ndim
        self.norm = 2 * ndim**0.5
        self.joint: tuple[int, ...] = (0,) if ndim == 1 else (0, -1)

    def forward(self, x: ndarray) -> ndarray:
        out = np.zeros((self.ndim, *x.shape), x.dtype)
        for axis in range(self.ndim):
            rows = x.swapaxes(0, axis)
            np.subtract(rows[1:], rows[:-1], out=out[axis].swapaxes(0, axis)[:-1])
        return out

    def adjoint(self, coefficients: ndarray) -> ndarray:
        out = -coefficients.sum(0)
        for axis in range(self.ndim):
            out.swapaxes(0, axis)[1:] += coefficients[axis].swapaxes(0, axis)[:-1]
        return out
