"""Validation schemes, which score candidates and estimate the error from the measurements alone."""

from ...core import Problem, ProblemKind
from ...operators import Downsample
from .downscaling import Downscaling
from .gap_holdout import GapHoldout
from .kspace_holdout import KspaceHoldout
from .local_holdout import LocalHoldout
from .measurement_holdout import MeasurementHoldout
from .recorruption import Recorruption
from .scheme import ErrorEstimate, ValidationScheme
from .series_holdout import SeriesHoldout

__all__ = ["ErrorEstimate", "Recorruption", "ValidationScheme", "get_scheme_class"]

SCHEMES: dict[ProblemKind, type[ValidationScheme]] = {
    ProblemKind.DENOISING: Recorruption,
    ProblemKind.IMPUTATION: GapHoldout,
    ProblemKind.KSPACE: KspaceHoldout,
    ProblemKind.LOCAL: LocalHoldout,
    ProblemKind.GLOBAL: MeasurementHoldout,
}


def get_scheme_class(problem: Problem) -> type[ValidationScheme]:
    """Return the validation scheme for the operator of `problem`."""
    if isinstance(problem.operator, Downsample) and problem.ndim > 1:
        return Downscaling
    if problem.kind == ProblemKind.IMPUTATION and problem.ndim == 1:
        return SeriesHoldout
    return SCHEMES[problem.kind]
