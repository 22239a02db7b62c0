"""Block averaging, which is the operator of super-resolution."""

from array_api_compat import array_namespace

from ..core import Array, Operator, Shape
from ..core.arguments import validate_size
from ..numerics.dtypes import promote_to_float


class Downsample(Operator):
    """Average non-overlapping blocks. The last block along an axis may be smaller.

    Parameters
    ----------
    shape : tuple of int
        The shape of the high-resolution signal, with 1 to 3 axes.
    factor : int
        The size of a block along every axis, in samples.
    channels : int
        The number of channels.

    Raises
    ------
    InputError
        If `factor` is not an integer >= 1.
    """

    def __init__(self, shape: Shape, factor: int, channels: int = 1) -> None:
        super().__init__(shape, channels)
        self.factor = validate_size("factor", factor)
        self.stride = self.factor

    def forward(self, x: Array) -> Array:
        """Return the mean of each block."""
        x = promote_to_float(x)
        xp = array_namespace(x)
        for axis in range(self.ndim):
            rows = xp.moveaxis(x, axis, 0)
            sums = xp.zeros_like(rows[:: self.factor])
            for offset in range(min(self.factor, len(rows))):
                strided_rows = rows[offset :: self.factor]
                sums[: len(strided_rows)] += strided_rows
            x = xp.moveaxis(self._divide_by_block_size(sums, len(rows)), 0, axis)
        return x

    def adjoint(self, y: Array) -> Array:
        """Distribute each measurement evenly over its block."""
        y = promote_to_float(y)
        xp = array_namespace(y)
        for axis, size in enumerate(self.shape):
            rows = self._divide_by_block_size(xp.moveaxis(y, axis, 0), size)
            y = xp.moveaxis(xp.repeat(rows, self.factor, axis=0)[:size], 0, axis)
        return y

    def _divide_by_block_size(self, rows: Array, axis_size: int) -> Array:
        last_block_size = axis_size % self.factor or self.factor
        divided = rows / self.factor
        divided[-1] *= self.factor / last_block_size
        return divided

    @property
    def output_shape(self) -> Shape:
        """The signal's shape divided by `factor` and rounded up, with the channel axis."""
        return (*(-(-size // self.factor) for size in self.shape), self.channels)
