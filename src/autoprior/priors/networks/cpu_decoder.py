"""Adapts the compiled Deep Decoder to the `Network` interface."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from ...core import Hardware, Shape
from ...kernels.decoder import CompiledDecoder


class CpuDecoder:
    """A Deep Decoder in Numba. It takes the arguments of `build_torch_decoder`."""

    def __init__(
        self,
        latent: ndarray,
        block_shapes: Sequence[Shape],
        taps: ndarray,
        parameters: Sequence[ndarray],
        hardware: Hardware,
    ) -> None:
        block_weights, head, norms = parameters
        self._output_count = head.shape[1]
        weights = np.concatenate([*block_weights, *head])
        self.decoder = CompiledDecoder(latent, block_shapes, taps, weights, norms, hardware.threads)
        self.parameters = self._split_parameters(weights, norms)
        self.nbytes = sum(array.nbytes for array in self.decoder.workspace)

    def _split_parameters(self, weights: ndarray, norms: ndarray) -> Sequence[ndarray]:
        """Return views of the blocks' weights, the head and the norms."""
        channel_count = weights.shape[1]
        block_weights = weights[: -self._output_count].reshape(-1, channel_count, channel_count)
        head = weights[None, -self._output_count :]
        return [block_weights, head, norms]

    def forward(self) -> ndarray:
        """Return the output. The next pass overwrites it."""
        return self.decoder.forward()

    def backward(self, gradient: ndarray) -> Sequence[ndarray]:
        """Return the gradients of `parameters`, given that of the latest output."""
        return self._split_parameters(*self.decoder.backward(gradient))

    def to_device(self, array: ndarray) -> ndarray:
        """Return `array` itself, since this network computes on NumPy arrays."""
        return array

    to_numpy = to_device
