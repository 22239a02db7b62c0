"""An invertible affine map between a signal's own units and those that priors receive."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray

from ..numerics.channels import repeat_along_rows
from .typing import Window


@dataclass(frozen=True, eq=False)
class SampleTransform:
    """The map ``z = (offset + x / std) @ inverse(mixing)``, whose coefficients may vary by sample.

    Attributes
    ----------
    offset, std : ndarray
        Each has the signal's shape, or holds one value per channel or for all channels.
    mixing : ndarray of shape (channels, channels)
    """

    offset: ndarray
    std: ndarray
    mixing: ndarray

    def apply(self, x: ndarray) -> ndarray:
        """Return z for the floating-point `x` of shape (*shape, channels)."""
        z = x / repeat_along_rows(self.std, x)
        z += repeat_along_rows(self.offset, z)
        return _mix_channels(z, np.linalg.inv(self.mixing))

    def invert(self, z: ndarray) -> ndarray:
        """Return x for `z` of shape (*shape, channels)."""
        x = _mix_channels(z, self.mixing) - repeat_along_rows(self.offset, z)
        x *= repeat_along_rows(self.std, x)
        return x

    def crop(self, window: Window) -> Self:
        """Return the map of the samples in `window`."""
        offset, std = (each[window] if each.ndim > 1 else each for each in (self.offset, self.std))
        return type(self)(offset, std, self.mixing)

    def normalize(self, mean: ndarray, scale: ndarray) -> Self:
        """Return the map from x to ``(z - mean) / scale``, for one value of each per channel."""
        offset = self.offset - repeat_along_rows(mean @ self.mixing, self.offset)
        return type(self)(offset, self.std, scale[:, None] * self.mixing)


def _mix_channels(x: ndarray, matrix: ndarray) -> ndarray:
    if np.array_equal(matrix, np.eye(len(matrix))):
        return x
    return (x.reshape(-1, len(matrix)) @ matrix.astype(x.dtype)).reshape(x.shape)
