"""The ConvDecoder (Darestani and Heckel), with a tunable filter size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from ...core import Hardware, Problem, Shape
from ...errors import InputError
from ...search import Axis, Space
from .deep_decoder import PAPER_SPACE, DeepDecoder
from .network import Network

MAX_FILTER_SIZE = 7
"""A filter must be smaller than the Winograd tile of the compiled implementation."""
FILTER_SIZES = tuple(range(2, MAX_FILTER_SIZE + 1))


@dataclass(frozen=True, kw_only=True)
class ConvDecoder(DeepDecoder):
    """An untrained decoder with learned convolutions.

    Each of its `layers` blocks applies nearest upsampling, a convolution, ReLU and batch norm. The
    last two blocks are at full size, and a 1x1 convolution gives the output. The defaults are the
    untuned network that Sun, Zhao and Scarlett compare with. `NetworkPrior` describes the
    parameters of the fit.

    Parameters
    ----------
    channels : int
        Channels of each block.
    layers : int
        The number of blocks.
    input_size : int
        Samples per axis of the random input.
    filter_size : int
        Taps per axis of each convolution.

    Raises
    ------
    InputError
        If `layers` is less than 2, another of these is less than 1, or `filter_size` exceeds 7.
    """

    name: ClassVar[str] = "conv-decoder"

    channels: int = 256
    layers: int = 8
    input_size: int = 4
    filter_size: int = 3
    step_size: float = 0.008

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.filter_size > MAX_FILTER_SIZE:
            raise InputError(f"filter_size must be <= {MAX_FILTER_SIZE}, got {self.filter_size}")

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return the search space. Its input sizes and decays are those of `DeepDecoder`."""
        return Space(
            super().space(problem),
            layers=Axis((4, 6, 8), resolution=1, lowest=2),
            filter_size=Axis(FILTER_SIZES),  # Categorical, since a half step would round to zero.
            step_size=Axis((0.0025, 0.005, 0.01, 0.02), resolution=0.001, lowest=0.001),
            channels=Axis((16, 32, 48), resolution=8, lowest=8),
        )

    @classmethod
    def get_paper_space(cls, problem: Problem) -> Space:
        """Return the paper's grid, with the filter sizes that this network supports."""
        return Space(PAPER_SPACE, filter_size=Axis(FILTER_SIZES, resolution=1))

    @classmethod
    def build_base_candidate(cls, problem: Problem) -> Self:
        """Return the start of the default searches."""
        base = super().build_base_candidate(problem)
        return replace(base, channels=32, layers=6, filter_size=3, step_size=0.01)

    def canonicalize(self, problem: Problem) -> Self:
        """Return this candidate, since learned filters are never truncated."""
        return self

    def compute_block_shapes(self, shape: Shape, kspace: bool = False) -> list[Shape]:
        """Return the spatial shape after each block. The extra full-size block is always there."""
        return super().compute_block_shapes(shape, kspace=True)

    def _estimate_values_per_channel(self, block_shapes: Sequence[Shape]) -> float:
        tile_size = MAX_FILTER_SIZE + 1
        tile_stride = tile_size + 1 - self.filter_size
        points_per_position = (tile_size / tile_stride) ** len(block_shapes[0])
        activation_values = (2 + 1.5 * points_per_position) * sum(map(math.prod, block_shapes))
        weight_values = 150 * self.channels * self.layers
        return activation_values + weight_values

    def build_network(
        self, shape: Shape, output_count: int, seed: int, hardware: Hardware, kspace: bool = False
    ) -> Network:
        """Return the Numba implementation on the device "cpu", and else the PyTorch one."""
        shapes = self.compute_block_shapes(shape)
        tap_count = self.filter_size ** len(shape)
        latent, parameters = self.draw_initial_values(shapes, output_count, tap_count, seed)
        # Numba and PyTorch are both slow to import, and many jobs need neither.
        if hardware.device == "cpu":
            from ...kernels.conv_decoder import CompiledConvDecoder

            return CompiledConvDecoder(
                latent, shapes, self.filter_size, parameters, hardware.threads
            )
        from .torch_conv_decoder import build_torch_conv_decoder

        return build_torch_conv_decoder(latent, shapes, self.filter_size, parameters, hardware)
