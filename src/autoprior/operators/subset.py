"""A subset of another operator's measurements."""

import numpy as np
from numpy import ndarray

from ..core import Array, Operator
from ..core.arguments import check_type
from ..errors import InputError
from ..numerics.dtypes import promote_to_float


class Subset(Operator):
    """Keep some measurements of an operator, and return zero for the others.

    Parameters
    ----------
    whole : Operator
        The operator with all measurements.
    kept : ndarray of bool
        True for each measurement to keep. It is broadcast to ``whole.output_shape``.

    Raises
    ------
    InputError
        If `kept` cannot be broadcast to that shape.
    """

    def __init__(self, whole: Operator, kept: ndarray) -> None:
        check_type("whole", whole, Operator)
        super().__init__(whole.shape, whole.channels)
        measured = whole.measured
        try:
            kept = np.broadcast_to(np.asarray(kept, bool), measured.shape)
        except ValueError:
            raise InputError(
                f"kept must broadcast to the output shape {measured.shape}, got {np.shape(kept)}"
            ) from None
        self.whole = whole
        self.kept = kept & measured
        self.norm_bound = whole.norm_bound

    def forward(self, x: Array) -> Array:
        """Apply `whole`, and zero the measurements that are not kept."""
        return self.whole.forward(promote_to_float(x)) * self.kept

    def adjoint(self, y: Array) -> Array:
        """Apply the adjoint of `whole` to the kept measurements."""
        return self.whole.adjoint(promote_to_float(y) * self.kept)

    @property
    def measured(self) -> ndarray:
        """The mask `kept`."""
        return self.kept

    @property
    def base_operator(self) -> Operator:
        """The innermost operator that is not a `Subset`."""
        return self.whole.base_operator

    def estimate_spectral_response(self) -> ndarray:
        """Return the response of `whole`."""
        return self.whole.estimate_spectral_response()

    def get_holdout_groups(self) -> ndarray:
        """Return the groups of `whole`."""
        return self.whole.get_holdout_groups()

    def solve_regularized(
        self,
        y: ndarray,
        penalty: ndarray,
        response: ndarray,
        steps: int,
        kept: ndarray | None = None,
    ) -> ndarray:
        """Use the solver of `whole` on the kept measurements."""
        kept = self.kept if kept is None else kept & self.kept
        return self.whole.solve_regularized(y, penalty, response, steps, kept)
