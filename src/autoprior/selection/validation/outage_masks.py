"""Draws holdout masks for a series with outages, by shifting its real gaps in time.

A few long outages cause most of the error. Each fold therefore gets a copy of every gap, instead
of a random sample of them, and gaps that columns share are shifted together.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray

from ...numerics.masks import find_runs

GOLDEN_RATIO = (5**0.5 - 1) / 2
"""The fractional parts of its multiples are evenly spread, however many are taken."""
MAX_RUN_FRACTION = 0.25
"""A copied gap is truncated to this fraction of its column's known samples."""
MAX_HOLDOUT_FRACTION = 0.5
MAX_OFFSET = 0.05
"""The range of the random part of the shifts, as a fraction of the rows."""


@dataclass(frozen=True, eq=False)
class OutageSampler:
    """Shifts the gaps of a table cyclically.

    Attributes
    ----------
    runs : list of (ndarray, ndarray)
        The start indices and the lengths of each column's gaps.
    fraction : float
        The fraction of each column to hold out, by repeating or thinning its gaps.
    fold_count : int
    """

    runs: list[tuple[ndarray, ndarray]]
    fraction: float
    fold_count: int

    @classmethod
    def from_mask(cls, known: ndarray, fraction: float, fold_count: int) -> Self:
        """Return the sampler of the gaps in `known`, of shape (rows, columns)."""
        return cls([find_runs(~column) for column in known.T], fraction, fold_count)

    @property
    def typical_gap_length(self) -> float:
        """The mean, over the missing samples, of the length of their gap."""
        lengths = np.concatenate([lengths for _, lengths in self.runs]).astype(float)
        return float(lengths @ lengths / max(lengths.sum(), 1))

    def draw_mask(self, known: ndarray, seed: int, fold: int) -> ndarray:
        """Return the samples of `known`, the mask of one tile, to hold out."""
        # A shift near zero would place every copy on its original.
        offset = GOLDEN_RATIO + np.random.default_rng(seed).uniform(0, MAX_OFFSET)
        holdout = np.zeros(known.shape, bool)
        for column, (starts, lengths) in enumerate(self.runs):
            if not len(starts) or not known[:, column].any():
                continue
            known_rows = np.flatnonzero(known[:, column])
            lengths = np.minimum(lengths, math.ceil(MAX_RUN_FRACTION * len(known_rows)))
            rows = self._shift_runs(starts, lengths, len(known), offset, fold)
            if known[rows, column].sum() < self.fraction * len(known_rows) / 2:
                # The copies fell into real gaps, so they are placed among the known rows instead.
                rows = known_rows[self._shift_runs(starts, lengths, len(known_rows), offset, fold)]
            holdout[rows, column] = True
        holdout &= known
        return holdout & (holdout.cumsum(0) <= MAX_HOLDOUT_FRACTION * known.sum(0))

    def _shift_runs(
        self, starts: ndarray, lengths: ndarray, row_count: int, offset: float, fold: int
    ) -> ndarray:
        """Return the row indices of shifted copies of the runs."""
        copy_count = self.fraction * row_count / lengths.sum()
        if copy_count < 1:
            # The choice depends on the start alone, so that columns keep their shared gaps.
            is_kept = (starts * GOLDEN_RATIO + fold * copy_count) % 1 < copy_count
            if is_kept.any():
                starts = starts[is_kept]
                lengths = lengths[is_kept]
        rows = np.repeat(starts - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())
        copy_indices = fold + self.fold_count * np.arange(max(round(copy_count), 1))
        shifts = ((offset + GOLDEN_RATIO * copy_indices) % 1 * row_count).astype(int)
        return np.add.outer(shifts, rows).ravel() % row_count
