"""Draws holdout masks that are as hard to impute as the real gaps.

The real mask is cut into cells, and cells with gaps are pasted at random positions. Small cells
suit scattered losses, whose clusters form by chance and would grow if they were copied whole. Large
cells suit outages and scratches. The size whose `GapFeatures` best match the real ones is used.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray

from ...numerics.masks import collapse_identical_channels
from .gap_features import GapFeatures

CELL_SIZES = {1: (1, 4, 16, 48, 128, 512), 2: (1, 2, 4, 8, 16, 32, 64), 3: (1, 2, 4, 8, 16)}
"""By the number of signal axes."""
MIN_CELL_COUNTS = {1: 2, 2: 10, 3: 10}
"""With fewer cells in a fold, the selection would depend on chance."""
MAX_COVERED_FRACTION = 0.6
"""The largest fraction of the grid's positions that receive a cell in one fold."""


@dataclass(frozen=True, eq=False)
class HoldoutSampler:
    """Pastes cells of the real gaps onto a mask.

    Attributes
    ----------
    cell_sets : list of ndarray
        One set for all channels together, or one per channel. Each has the shape
        (cells, cell size, ..., channels).
    fraction : float
        The fraction of the known samples to hold out.
    """

    cell_sets: list[ndarray]
    fraction: float

    @classmethod
    def match_gaps(
        cls, known: ndarray, gap_histogram: ndarray, tile_known: ndarray, fraction: float
    ) -> Self:
        """Return the sampler, with cells from `known`, that best matches `gap_histogram`.

        Samplers are compared on `tile_known`, the mask of one tile.
        """
        missing = ~collapse_identical_channels(known)
        groupings = [[missing]]
        if missing.shape[-1] > 1:
            groupings.append([missing[..., [channel]] for channel in range(missing.shape[-1])])
        max_size = max(max(tile_known.shape[:-1]) / 4, 1)
        samplers = (
            cls([_extract_gap_cells(mask, size) for mask in masks], fraction)
            for size in CELL_SIZES[known.ndim - 1]
            if size <= max_size
            for masks in groupings
        )
        return min(samplers, key=lambda each: each._compute_mismatch(tile_known, gap_histogram))

    def draw_mask(self, known: ndarray, seed: int, fold: int) -> ndarray:
        """Return the samples of `known` to hold out. No channel loses over half of its samples."""
        channel_groups = np.split(known, len(self.cell_sets), -1)
        masks = [
            _paste_cells(cells, group, self.fraction, seed + index, fold)
            for index, (cells, group) in enumerate(zip(self.cell_sets, channel_groups, strict=True))
        ]
        holdout = np.concatenate(masks, -1)
        axes = tuple(range(known.ndim - 1))
        return holdout & (holdout.sum(axes) <= known.sum(axes) / 2)

    def _compute_mismatch(self, known: ndarray, gap_histogram: ndarray) -> float:
        fold_count = 3 if known.ndim == 2 else 1
        masks = [self.draw_mask(known, 0, fold) for fold in range(fold_count)]
        histograms = [GapFeatures.from_mask(known & ~mask, mask).class_histogram for mask in masks]
        histogram = np.mean(histograms, 0)
        empty_penalty = 0 if histogram.any() else 1
        return np.abs(histogram - gap_histogram).sum() + empty_penalty


def _split_into_cells(mask: ndarray, size: int) -> tuple[ndarray, ndarray]:
    """Return the cells, of shape (cells, size, ..., channels), and which have a true value."""
    ndim = mask.ndim - 1
    padded = np.pad(mask, [(0, -length % size) for length in mask.shape[:-1]] + [(0, 0)])
    blocks = padded.reshape(
        *(n for length in padded.shape[:-1] for n in (length // size, size)), -1
    )
    cells = blocks.transpose(*range(0, 2 * ndim, 2), *range(1, 2 * ndim, 2), 2 * ndim)
    cells = cells.reshape(-1, *cells.shape[ndim:])
    return cells, np.asarray(cells.any(tuple(range(1, ndim + 2))))


def _extract_gap_cells(missing: ndarray, size: int) -> ndarray:
    cells, has_gap = _split_into_cells(missing, size)
    return cells[has_gap]


def _paste_cells(cells: ndarray, known: ndarray, fraction: float, seed: int, fold: int) -> ndarray:
    """Hold out about `fraction` of `known`. The folds of one seed use disjoint positions."""
    ndim = known.ndim - 1
    size = cells.shape[1]
    grid_shape = [-(-length // size) for length in known.shape[:-1]]
    positions = np.random.default_rng(seed).permutation(math.prod(grid_shape))
    canvas = np.zeros((len(positions), *cells.shape[1:]), bool)
    has_known_samples = _split_into_cells(known, size)[1]
    positions = positions[has_known_samples[positions]]
    if len(cells):
        densities = cells.reshape(len(cells), -1, cells.shape[-1]).mean((0, 1))
        covered_fraction = min(fraction / densities[densities > 0].mean(), MAX_COVERED_FRACTION)
        count = math.ceil(len(positions) * covered_fraction)
        count = max(count, min(MIN_CELL_COUNTS[ndim], len(positions) // 4))
        cell_indices = np.random.default_rng([seed, fold]).integers(len(cells), size=count)
        canvas[np.roll(positions, -fold * count)[:count]] = cells[cell_indices]
    interleaved_axes = [axis for pair in enumerate(range(ndim, 2 * ndim)) for axis in pair]
    canvas = canvas.reshape(*grid_shape, *cells.shape[1:]).transpose(*interleaved_axes, 2 * ndim)
    canvas = canvas.reshape(*(count * size for count in grid_shape), -1)
    return known & canvas[tuple(slice(length) for length in known.shape[:-1])]
