"""A sampling mask, which is the operator of imputation and inpainting."""

from typing import Self

import numpy as np
from numpy import ndarray

from ..core import Array, Operator, Shape, Window
from ..errors import InputError
from ..numerics.dtypes import promote_to_float


class Mask(Operator):
    """Measure the samples where `known` is true, and return zero elsewhere.

    Parameters
    ----------
    known : ndarray of bool
        Without `channels`, it has the shape of a one-channel signal, with 1 to 3 axes. With
        `channels`, it has an extra last axis of size `channels`, or 1 for a shared mask.
    channels : int, optional
        The number of channels.

    Raises
    ------
    InputError
        If the last axis of `known` does not match `channels`.
    """

    pointwise = True
    stride = 1

    def __init__(self, known: ndarray, channels: int | None = None) -> None:
        known = np.asarray(known, bool)
        if channels is None:
            known = known[..., None]
            channels = 1
        if known.shape[-1] not in (1, channels):
            raise InputError(
                f"the last axis of known must have size 1 or channels={channels},"
                f" got shape {known.shape}"
            )
        super().__init__(known.shape[:-1], channels)
        self.known = np.ascontiguousarray(np.broadcast_to(known, self.signal_shape))

    @classmethod
    def random(
        cls, shape: Shape, share: float, channels: int = 1, block: int = 1, seed: int = 0
    ) -> Self:
        """Draw a mask that drops blocks independently, in all channels alike.

        Parameters
        ----------
        shape : tuple of int
            The signal's shape.
        share : float
            The probability that a block is dropped.
        channels : int
            The number of channels.
        block : int
            The size of a block along each axis, in samples.
        seed : int
            The random seed.

        Returns
        -------
        Mask
        """
        grid_shape = [-(-size // block) for size in shape]
        known_blocks = np.random.default_rng(seed).random(grid_shape) >= share
        block_indices = np.ix_(*(np.arange(size) // block for size in shape))
        return cls(known_blocks[block_indices][..., None], channels)

    def forward(self, x: Array) -> Array:
        """Zero the samples that are not known."""
        return promote_to_float(x) * self.known

    def adjoint(self, y: Array) -> Array:
        """Apply the mask, since the operator is symmetric."""
        return self.forward(y)

    @property
    def output_shape(self) -> Shape:
        """The signal's shape."""
        return self.signal_shape

    @property
    def measured(self) -> ndarray:
        """The mask `known`, with one entry per channel."""
        return self.known

    def crop(self, window: Window) -> Mask:
        """Return the mask inside `window`."""
        return Mask(self.known[window], self.channels)
