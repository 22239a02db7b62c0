"""Splits a large signal into overlapping tiles of one size, and blends their estimates."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from ..core import Problem, ProblemKind, Shape, Window

MAX_TILE_SIZE = {1: 16_384, 2: 320, 3: 64}
"""Samples along each axis of a tile, by number of axes."""
LARGE_IMAGE_PIXELS = 2**20
LARGE_IMAGE_TILE_SIZE = 640
"""A larger image is denoised in tiles of this size, of which the overlaps are a smaller part."""
MAX_SERIES_TILE_VALUES = 2**18
"""A wide table has shorter tiles, which bounds the memory of its fits and validation cases."""
OVERLAP = {1: 512, 2: 32, 3: 12}
"""The minimum overlap of adjacent tiles in samples, by number of axes."""
OVERLAP_PER_KERNEL_RADIUS = 6
OVERLAP_PER_STRIDE = 4
MIN_TILE_SIZE_PER_OVERLAP = 4
RAMP_SLOPE = 1.5
RAMP_OFFSET = 0.25
"""With `RAMP_SLOPE`, the weight rises from 0 to 1 over the middle two thirds of the overlap."""
MIN_RAMP = 1e-3
"""Keeps the weights positive."""
MIN_SAMPLING_WEIGHT = 1e-9


@dataclass(frozen=True)
class Tiling:
    """The tiles of a signal.

    Attributes
    ----------
    shape : tuple of int
        The signal's shape, without its channel axis.
    overlap : int
        The width in samples over which adjacent tiles are blended.
    windows : list of tuple of slice
        The index of each tile in the signal.
    """

    shape: Shape
    overlap: int
    windows: list[Window]

    @classmethod
    def from_problem(cls, problem: Problem) -> Tiling:
        """Tile on the operator's stride. An operator that cannot be cropped gets one tile."""
        operator = problem.operator
        overlap = max(
            OVERLAP[problem.ndim],
            OVERLAP_PER_KERNEL_RADIUS * operator.kernel_radius,
            OVERLAP_PER_STRIDE * (operator.stride or 1),
        )
        if operator.stride is None:
            return cls(problem.shape, overlap, [tuple(slice(0, size) for size in problem.shape)])
        max_size = MAX_TILE_SIZE[problem.ndim]
        if problem.ndim == 1:
            max_size = min(max_size, MAX_SERIES_TILE_VALUES // problem.channels)
        if (
            problem.is_denoising
            and problem.is_image
            and math.prod(problem.shape) > LARGE_IMAGE_PIXELS
        ):
            max_size = LARGE_IMAGE_TILE_SIZE
        max_size = max(max_size, MIN_TILE_SIZE_PER_OVERLAP * overlap)
        spans = [_split_axis(size, max_size, overlap, operator.stride) for size in problem.shape]
        tiling = cls(problem.shape, overlap, list(itertools.product(*spans)))
        return tiling.drop_complete_tiles(problem)

    @classmethod
    def from_patch_size(cls, shape: Shape, patch: Shape, overlap: int) -> Tiling:
        """Space tiles of shape `patch` evenly. Along a shorter axis, a tile spans the signal."""
        spans = []
        for size, tile_size in zip(shape, np.minimum(shape, patch).tolist(), strict=True):
            count = 1 + math.ceil((size - tile_size) / max(tile_size - overlap, 1))
            starts = np.linspace(0, size - tile_size, count).round().astype(int).tolist()
            spans.append([slice(start, start + tile_size) for start in starts])
        return cls(shape, max(overlap, 1), list(itertools.product(*spans)))

    def drop_complete_tiles(self, problem: Problem) -> Tiling:
        """For imputation, keep only the tiles with missing samples; otherwise keep all."""
        if problem.kind is not ProblemKind.IMPUTATION:
            return self
        known = problem.operator.measured
        return replace(self, windows=[window for window in self.windows if not known[window].all()])

    def select_representatives(self, problem: Problem, count: int) -> list[Window]:
        """Return up to `count` tiles at evenly spaced quantiles of roughness, smoothest first."""
        tiles = (problem.crop(window) for window in self.windows)
        statistics = [(_measure_roughness(tile), _get_sampling_weight(tile)) for tile in tiles]
        roughness, weights = np.array(statistics).T
        order = np.argsort(roughness)
        if weights.any():
            order = order[weights[order] > 0]
        if len(order) > count:
            cumulative = np.cumsum(weights[order] + MIN_SAMPLING_WEIGHT)
            quantiles = cumulative[-1] * (np.arange(count) + 0.5) / count
            order = order[np.unique(np.searchsorted(cumulative, quantiles))]
        return [self.windows[index] for index in order]

    def join(self, tiles: Iterable[Sequence[ndarray]], *outputs: ndarray) -> ndarray:
        """Write the weighted mean of overlapping tiles into `outputs`, in place.

        Parameters
        ----------
        tiles : iterable of sequence of ndarray
            For each window, one array per output. They are consumed one tile at a time.
        *outputs : ndarray of shape (*shape, channels)
            Initially zero.

        Returns
        -------
        ndarray of bool, shape (*shape, 1)
            True where a tile covers the signal.
        """
        total_weight = np.zeros((*self.shape, 1), np.float32)
        for window, arrays in zip(self.windows, tiles, strict=True):
            weight = self.compute_weights(window)
            total_weight[window] += weight
            fraction = (weight / total_weight[window]).repeat(outputs[0].shape[-1], -1)
            for output, array in zip(outputs, arrays, strict=True):
                output[window] += fraction * (array - output[window])
        return total_weight > 0

    def compute_weights(self, window: Window) -> ndarray:
        """Return a tile's blending weights, of shape (*tile_shape, 1).

        They fall to almost zero at edges inside the signal, where a fit lacks context.
        """
        weights = np.ones((), np.float32)
        for span, size in zip(window, self.shape, strict=True):
            centres = np.arange(span.start, span.stop) + 0.5
            edge_distance = np.full(len(centres), np.inf)
            if span.start > 0:
                edge_distance = centres - span.start
            if span.stop < size:
                edge_distance = np.minimum(edge_distance, span.stop - centres)
            ramp = np.clip(RAMP_SLOPE * edge_distance / self.overlap - RAMP_OFFSET, MIN_RAMP, 1)
            weights = np.multiply.outer(weights, np.sin(np.pi / 2 * ramp) ** 2)
        return weights[..., None]


def _split_axis(size: int, max_size: int, overlap: int, stride: int) -> list[slice]:
    """Cover an axis with overlapping slices that start at multiples of `stride`."""
    if size <= max_size:
        return [slice(0, size)]
    count = math.ceil((size - overlap) / (max_size - overlap))
    step = stride * math.ceil((size - overlap) / count / stride)
    length = step + stride * math.ceil(overlap / stride)
    last_start = stride * math.ceil((size - length) / stride)
    starts = {min(index * step, last_start) for index in range(count)}
    return [slice(start, min(start + length, size)) for start in sorted(starts)]


def _measure_roughness(tile: Problem) -> float:
    """Return the mean absolute difference of adjacent measurements along the first axis."""
    measured = tile.operator.measured
    differences = np.abs(np.diff(tile.y, axis=0))[measured[1:] & measured[:-1]]
    return differences.mean() if differences.size else 0


def _get_sampling_weight(tile: Problem) -> float:
    """Return a tile's weight; for imputation, validation needs both known and missing samples."""
    if tile.kind is not ProblemKind.IMPUTATION:
        return 1
    known_fraction = tile.operator.measured.mean()
    return min(known_fraction, 1 - known_fraction)
