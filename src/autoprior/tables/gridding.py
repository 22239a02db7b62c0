"""Maps one series of a table to the evenly spaced grid on which it is fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from .column_statistics import find_long_gaps, find_runs, infer_bounds
from .column_types.continuous import Codec
from .column_types.inference import ColumnDeclaration, analyze_column
from .sensor_faults import FaultKind
from .time_grid import compute_grid_indices

MIN_FROZEN_COLUMNS = 3
"""A record is frozen where this many columns are stuck at once, and they are the majority."""


@dataclass(frozen=True, eq=False)
class GriddedSeries:
    """One series of a table. Methods work a column at a time, to avoid copies of the table.

    Attributes
    ----------
    table : ndarray of shape (table rows, columns)
        Values of the whole table, with NaN where there is none.
    rows : ndarray of int, or slice
        Index of this series' rows in `table`.
    grid_indices : ndarray of shape (rows,)
        Position of each of those rows on the grid.
    step_count : int
        Length of the grid.
    codecs : sequence of Codec
        The encoding of each column.
    faults : sequence of mapping
        For each column, the indices among this series' rows of each kind of sensor fault.
    """

    table: ndarray
    rows: ndarray | slice
    grid_indices: ndarray
    step_count: int
    codecs: Sequence[Codec]
    faults: Sequence[Mapping[FaultKind, ndarray]]

    @classmethod
    def from_table(
        cls,
        table: ndarray,
        rows: ndarray | slice,
        times: ndarray | None,
        declarations: Sequence[ColumnDeclaration],
        keep_columns: bool,
    ) -> GriddedSeries:
        """Select the series in `rows`, and infer its columns' types and faults.

        `times` has one entry for each row of `table`. If `keep_columns` is true, every column
        with a value is one channel, in its own units.
        """
        row_count = len(table[rows, 0])
        grid_indices = compute_grid_indices(None if times is None else times[rows], row_count)
        step_count = int(grid_indices.max()) + 1
        grid_indices = grid_indices.astype(np.int32 if step_count < 2**31 else np.int64)
        order = np.argsort(grid_indices, kind="stable").astype(grid_indices.dtype)
        codecs = []
        faults = []
        for column, declaration in enumerate(declarations):
            values = table[rows, column][order]
            codec, indices = analyze_column(values, grid_indices[order], declaration)
            if keep_columns and not codec.is_one_channel and np.isfinite(values).any():
                codec = Codec(declaration.bounds or infer_bounds(values[np.isfinite(values)]))
            codecs.append(codec)
            faults.append({kind: order[each] for kind, each in indices.items()})
        return cls(table, rows, grid_indices, step_count, codecs, faults)

    @property
    def channel_counts(self) -> list[int]:
        """The number of channels of each column, which is 0 if it is not modelled."""
        return [len(codec.channel_bounds) for codec in self.codecs]

    def get_table_rows(self, indices: ndarray) -> ndarray:
        """Return the rows of `table` that this series has at `indices`."""
        return indices if isinstance(self.rows, slice) else self.rows[indices]

    def compute_grid_values(self, column: int, keep_faults: bool = False) -> ndarray:
        """Return a column on the grid, with NaN at the steps without a valid observation."""
        values = self.table[self.rows, column]
        is_valid = np.isfinite(values)
        for indices in self.faults[column].values():
            is_valid[indices] = keep_faults
        steps = self.grid_indices[is_valid]
        grid = np.full(self.step_count, np.nan)
        grid[steps] = values[is_valid]
        if self.codecs[column].averages_duplicates and np.isfinite(grid).sum() < len(steps):
            counts = np.bincount(steps, minlength=len(grid))
            sums = np.bincount(steps, values[is_valid], len(grid))
            np.divide(sums, counts, out=grid, where=counts > 1)
        return grid

    def find_frozen_runs(self, gaps: ndarray) -> list[slice]:
        """Return the runs of grid steps in which the whole record repeats its previous row.

        Stuck cells that are among the table's `gaps` are being replaced, and do not count.
        """
        stuck_columns = [i for i, faults in enumerate(self.faults) if FaultKind.STUCK in faults]
        if len(stuck_columns) < MIN_FROZEN_COLUMNS:
            return []
        stuck_counts = np.zeros(self.step_count, np.int32)
        observed_counts = np.zeros(self.step_count, np.int32)
        for column in np.flatnonzero(self.channel_counts).tolist():
            observed_counts[self.grid_indices[np.isfinite(self.table[self.rows, column])]] += 1
        for column in stuck_columns:
            indices = self.faults[column][FaultKind.STUCK]
            is_kept = ~gaps[self.get_table_rows(indices), column]
            stuck_counts[self.grid_indices[indices[is_kept]]] += 1
        is_frozen = (stuck_counts >= MIN_FROZEN_COLUMNS) & (2 * stuck_counts > observed_counts)
        return [
            slice(max(start - 1, 0), stop)
            for start, stop in zip(*find_runs(is_frozen), strict=True)
        ]

    def find_targets(self, column: int, gaps: ndarray, max_gap: int | None) -> ndarray:
        """Return the indices, among this series' rows, of the cells of `column` to impute.

        They are the table's `gaps`, except in an unmodelled column and in runs of more than
        `max_gap` grid steps.
        """
        if not self.codecs[column].channel_bounds:
            return np.empty(0, int)
        is_target = gaps[self.rows, column]
        if max_gap is not None:
            missing = np.ones(self.step_count, bool)
            is_kept = np.isfinite(self.table[self.rows, column]) & ~is_target
            missing[self.grid_indices[is_kept]] = False
            is_target = is_target & ~find_long_gaps(missing, max_gap)[self.grid_indices]
        return np.flatnonzero(is_target)
