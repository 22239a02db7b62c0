"""The identity, which is the operator of denoising."""

from ..core import Array, Operator, Shape
from ..numerics.dtypes import promote_to_float


class Identity(Operator):
    """Measure every sample.

    Parameters
    ----------
    shape : tuple of int
        The signal's shape, with 1 to 3 axes.
    channels : int
        The number of channels.
    """

    pointwise = True
    stride = 1

    def forward(self, x: Array) -> Array:
        """Return `x` as floating point, without a copy if it already is."""
        return promote_to_float(x)

    def adjoint(self, y: Array) -> Array:
        """Return `y` as floating point."""
        return self.forward(y)

    @property
    def output_shape(self) -> Shape:
        """The signal's shape."""
        return self.signal_shape
