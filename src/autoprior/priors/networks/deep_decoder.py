"""The Deep Decoder (Heckel and Hand), with the fixed filter of Sun, Zhao and Scarlett."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy import ndarray

from ...core import Hardware, Problem, Shape
from ...search import Axis, Space
from .base import NetworkPrior
from .network import Network

MAX_FILTER_SIZE = 32
"""Larger filters are truncated to this size, or to one more if their size is odd."""
MIN_TAP_FRACTION = 1e-6
"""Outer rings of a filter are dropped if their largest tap is below this fraction of the sum."""
MAX_NETWORK_BYTES = 3 * 2**30
LINEAR_HEAD_BOUND = 0.03
"""Bound on the initial weights of a linear head, whose output then starts near the mean."""

PAPER_SPACE = Space(
    layers=Axis((2, 4, 6, 8, 10, 14, 18, 22, 26, 30), resolution=1, lowest=2),
    channels=Axis((16, 32, 64, 128, 192, 256, 320, 384, 448, 512), resolution=1),
    input_size=Axis((2, 4, 8, 16, 24, 32, 48, 128, 256, 512), resolution=1),
    filter_size=Axis((4, 8, 16, 32, 48, 64), resolution=1),
    step_size=Axis(
        (0.0005, 0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.025, 0.05), resolution=5e-4, lowest=5e-4
    ),
)

# The default search's values, by the number of signal axes.
UPSAMPLING_FACTORS = {1: (512, 256, 128, 64, 32, 16, 8), 2: (64, 32, 16, 8)}
LAYER_COUNTS = {1: (3, 5, 9, 13), 2: (6, 8, 10)}
FILTER_SIZES = {1: (1, 3, 4), 2: (1, 3)}


def build_smoothing_filter(size: int, ndim: int) -> ndarray:
    """Return taps proportional to ``exp(-2 * distance from the center)``, which sum to 1.

    The result has `ndim` axes of at most `size` taps, since negligible outer rings are dropped.
    """
    offsets = np.arange(min(size, MAX_FILTER_SIZE + size % 2), dtype=np.float32)
    offsets -= offsets.mean()
    distances = np.sqrt(sum(np.ix_(*[offsets**2] * ndim)))
    taps = np.exp(-2 * distances)
    is_significant = taps.reshape(len(offsets), -1).max(1) >= MIN_TAP_FRACTION * taps.sum()
    taps = taps[np.ix_(*[is_significant] * ndim)]
    return taps / taps.sum()


@dataclass(frozen=True, kw_only=True)
class DeepDecoder(NetworkPrior):
    """An untrained decoder without learned spatial filters.

    Each of its ``layers - 1`` blocks applies a fixed smoothing filter, a 1x1 convolution, linear
    upsampling, ReLU and batch norm. A last 1x1 convolution, the head, gives the output. The
    defaults are the untuned decoder of Sun, Zhao and Scarlett. `NetworkPrior` describes the
    parameters of the fit.

    Parameters
    ----------
    channels : int
        Channels of each block.
    layers : int
        The number of blocks plus one.
    input_size : int
        Samples per axis of the random input.
    filter_size : int
        Taps per axis of the smoothing filter. With 1 there is no filter.

    Raises
    ------
    InputError
        If `layers` is less than 2, or another of these is less than 1.
    """

    name: ClassVar[str] = "deep-decoder"
    rank: ClassVar[int] = 8

    channels: int = 128
    layers: int = 6
    input_size: int = 128
    filter_size: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_minimums(channels=1, layers=2, input_size=1, filter_size=1)

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return the search space, whose input sizes are proportional to the signal's size."""
        mean_size = math.prod(problem.shape) ** (1 / problem.ndim)
        factors = UPSAMPLING_FACTORS[problem.ndim]
        input_sizes = sorted({max(2, round(mean_size / factor)) for factor in factors})
        return Space(
            input_size=Axis(input_sizes, resolution=1),
            layers=Axis(LAYER_COUNTS[problem.ndim], resolution=1, lowest=2),
            filter_size=Axis(FILTER_SIZES[problem.ndim]),
            step_size=Axis((0.01, 0.02, 0.04, 0.08), resolution=0.005, lowest=0.005),
            decay=Axis((0, 100, 300)),
            channels=Axis((32, 48, 64), resolution=8, lowest=8),
        )

    @classmethod
    def get_paper_space(cls, problem: Problem) -> Space:
        """Return the paper's grid. For k-space it has no smoothing filter."""
        if problem.operator.fourier:
            return Space(PAPER_SPACE, filter_size=Axis((1,)))
        return PAPER_SPACE

    @classmethod
    def build_base_candidate(cls, problem: Problem) -> Self:
        """Return the start of the default searches, which converges quickly on most signals."""
        base = cls(optimizer="soap", output="linear", keep="average", decay=300)
        if problem.ndim == 1:
            return replace(base, channels=48, layers=9, filter_size=3, step_size=0.02)
        base = replace(base, maps=problem.operator.fourier)
        return replace(base, channels=64, layers=7, filter_size=1, step_size=0.05)

    def canonicalize(self, problem: Problem) -> Self:
        """Return the candidate whose `filter_size` is that of the truncated filter."""
        taps = build_smoothing_filter(self.filter_size, problem.ndim)
        return replace(self, filter_size=len(taps))

    def compute_block_shapes(self, shape: Shape, kspace: bool = False) -> list[Shape]:
        """Return the spatial shape after each block, growing geometrically up to `shape`.

        With `kspace` there is one more block, at full size.
        """
        block_count = self.layers - 1
        shapes = []
        for block in range(1, block_count + 1):
            exponent = block / block_count
            sizes = (self.input_size * (size / self.input_size) ** exponent for size in shape)
            shapes.append(tuple(map(round, sizes)))
        return [*shapes, shape] if kspace else shapes

    def _estimate_values_per_channel(self, block_shapes: Sequence[Shape]) -> float:
        """Return the approximate number of floats that a fit stores per channel."""
        input_positions = self.input_size ** len(block_shapes[0])
        position_count = 2 * input_positions + sum(map(math.prod, block_shapes[:-1]))
        return 3 * position_count + 8 * self.channels * self.layers

    def draw_initial_values(
        self, block_shapes: Sequence[Shape], output_count: int, tap_count: int, seed: int
    ) -> tuple[ndarray, list[ndarray]]:
        """Draw the latent input and the initial parameters.

        Parameters
        ----------
        block_shapes : sequence of tuple of int
            Spatial shape after each block.
        output_count : int
            Channels of the output.
        tap_count : int
            Learned taps of each convolution; 1 for a 1x1 convolution.
        seed : int

        Returns
        -------
        latent : ndarray, shape (input_size, ..., channels)
            Uniform in [0, 0.1).
        parameters : list of ndarray
            The Xavier-uniform weights (blocks * tap_count, channels, channels), the head
            (1, output_count, channels), and the gain and bias of each norm (2 * blocks, channels).

        Raises
        ------
        MemoryError
            If a fit would need more than `MAX_NETWORK_BYTES`.
        """
        channels = self.channels
        block_count = len(block_shapes)
        value_count = channels * self._estimate_values_per_channel(block_shapes)
        if value_count * np.dtype(np.float32).itemsize > MAX_NETWORK_BYTES:
            raise MemoryError(f"{self} needs more than {MAX_NETWORK_BYTES >> 30} GB")
        weight_bound = (3 / channels / tap_count) ** 0.5
        if self.output == "sigmoid":
            head_bound = (6 / (channels + output_count)) ** 0.5
        else:
            head_bound = LINEAR_HEAD_BOUND
        rng = np.random.default_rng(seed)
        input_shape = (self.input_size,) * len(block_shapes[0])
        latent = rng.random((*input_shape, channels), np.float32) / 10
        weights = 2 * rng.random((block_count * tap_count, channels, channels), np.float32) - 1
        head = 2 * rng.random((1, output_count, channels), np.float32) - 1
        norms = np.tile(np.array([[1], [0]], np.float32), (block_count, channels))
        return latent, [weight_bound * weights, head_bound * head, norms]

    def build_network(
        self, shape: Shape, output_count: int, seed: int, hardware: Hardware, kspace: bool = False
    ) -> Network:
        """Return the Numba implementation on the device "cpu", and else the PyTorch one."""
        block_shapes = self.compute_block_shapes(shape, kspace)
        taps = build_smoothing_filter(self.filter_size, len(shape))
        latent, parameters = self.draw_initial_values(block_shapes, output_count, 1, seed)
        # Numba and PyTorch are both slow to import, and many jobs need neither.
        if hardware.device == "cpu":
            from .cpu_decoder import CpuDecoder

            return CpuDecoder(latent, block_shapes, taps, parameters, hardware)
        from .torch_decoder import build_torch_decoder

        return build_torch_decoder(latent, block_shapes, taps, parameters, hardware)
