"""The base class of priors that penalize the 1-norm of a linear transform."""

from abc import abstractmethod
from dataclasses import dataclass

from ..core import Fit, Hardware, Prior, Problem, ProblemKind
from ..kspace.coil_model import with_coil_maps
from ..search import Axis, Space
from ..solvers.primal_dual import PrimalDual, Transform
from .setting_checks import check_positive

INTERPOLATION_WEIGHTS = Axis((0.02, 1.0))
DEFAULT_WEIGHTS = Axis((0.004, 0.016, 0.06, 0.25, 1.0, 4.0), resolution=0.005, lowest=0.001)
WEIGHTS_BY_KIND = {
    ProblemKind.DENOISING: Axis((0.25, 0.5, 1.0, 2.0, 4.0, 16.0), resolution=0.06, lowest=0.05),
    ProblemKind.KSPACE: Axis((0.03, 0.12, 0.5), resolution=0.01, lowest=0.005),
}


@dataclass(frozen=True)
class SparsePrior(Prior):
    """Minimize ``|A x - y|^2 / 2 + weight * |K x|_1``, for the transform K of a subclass.

    Parameters
    ----------
    weight : float
        In multiples of the noise std or, if none is known, of 0.05 of the signal's std.

    Raises
    ------
    InputError
        If `weight` is not a finite number > 0.
    """

    weight: float = 1.0

    def __post_init__(self) -> None:
        check_positive(self, "weight")

    @abstractmethod
    def transform(self, problem: Problem) -> Transform:
        """Return K for signals of the shape of `problem`."""

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return the weights for the kind of `problem`."""
        if problem.has_exact_samples:
            return Space(weight=INTERPOLATION_WEIGHTS)
        return Space(weight=WEIGHTS_BY_KIND.get(problem.kind, DEFAULT_WEIGHTS))

    @with_coil_maps
    def start(self, problem: Problem, seed: int, hardware: Hardware) -> Fit:
        """Create a primal-dual fit, of which each iteration is one step."""
        return PrimalDual(problem, self.transform(problem), self.weight)
