"""The dot test, which checks that a custom operator's adjoint is its transpose."""

import numpy as np

from ..core import Operator
from ..core.arguments import check_type
from ..core.operator import Composition
from ..errors import InputError
from .blur import Blur
from .circulant import Circulant
from .downsample import Downsample
from .fourier import Fourier
from .identity import Identity
from .mask import Mask
from .matrix import Matrix
from .sense import Sense
from .subset import Subset

BUILTIN_OPERATORS: dict[str, type[Operator]] = {
    operator_class.__name__: operator_class
    for operator_class in (
        Blur,
        Circulant,
        Composition,
        Downsample,
        Fourier,
        Identity,
        Mask,
        Matrix,
        Sense,
        Subset,
    )
}
"""The classes that the contract test covers, which therefore need no dot test at run time."""
PROBE_COUNT = 3
TOLERANCE = 1e-3
"""The largest accepted difference of the inner products, relative to |A x| + |A' y|."""


def validate_operator(operator: Operator) -> None:
    """Run `check_adjoint` on each custom operator in `operator`, wrapped ones included.

    Raises
    ------
    InputError
        If one of them fails the dot test.
    """
    if type(operator) not in BUILTIN_OPERATORS.values():
        check_adjoint(operator)
        return
    for operand in operator.operands:
        validate_operator(operand)


def check_adjoint(operator: Operator) -> None:
    """Check that ``<A x, y> = <x, A' y>`` for random x and y.

    Parameters
    ----------
    operator : Operator
        The operator A.

    Raises
    ------
    InputError
        If the adjoint returns the wrong shape, or the inner products differ.
    """
    check_type("operator", operator, Operator)
    rng = np.random.default_rng(0)
    for _ in range(PROBE_COUNT):
        x = rng.standard_normal(operator.signal_shape)
        forward = np.asarray(operator.forward(x))
        y = rng.standard_normal(forward.shape)
        adjoint = np.asarray(operator.adjoint(y))
        if adjoint.shape != x.shape:
            raise InputError(f"the operator's adjoint returns shape {adjoint.shape}, not {x.shape}")
        left = np.sum(forward * y)
        right = np.sum(x * adjoint)
        # The standard deviation of each inner product is the norm of its computed factor.
        scale = np.linalg.norm(forward) + np.linalg.norm(adjoint)
        if not abs(left - right) <= TOLERANCE * scale:
            raise InputError(
                "the operator fails the dot test, so it is not linear or its adjoint is wrong:"
                f" <A x, y> = {left:.6g} but <x, A' y> = {right:.6g}"
            )
