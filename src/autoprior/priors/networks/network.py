"""The interface between a network implementation and the loop that fits it."""

from collections.abc import Sequence
from typing import Protocol

from numpy import ndarray

from ...core import Array


class Network(Protocol):
    """A generator of one signal from a fixed input.

    Attributes
    ----------
    parameters : sequence of array
        Optimizers update them in place. Those with three axes are stacks of matrices, which SOAP
        can precondition.
    nbytes : int
        Approximate size of the buffers of both passes.
    """

    parameters: Sequence[Array]
    nbytes: int

    def forward(self) -> Array:
        """Return the output, of shape (*shape, channels). The next pass may overwrite it."""

    def backward(self, gradient: Array) -> Sequence[Array]:
        """Return the gradient of each parameter, given the `gradient` of the latest output."""

    def to_device(self, array: ndarray) -> Array:
        """Return `array` in the network's array type, on its device."""

    def to_numpy(self, array: Array) -> ndarray:
        """Return one of the network's arrays as a NumPy array."""
