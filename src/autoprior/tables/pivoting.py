"""Joins series that have a common clock into wide blocks, each of which is one problem."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy import ndarray

from .column_types.trend import ShortSeriesCodec
from .correlation import find_related_channels
from .gridding import GriddedSeries
from .time_grid import compute_grid_indices

MAX_BLOCK_CHANNELS = 48
"""More channels of one clock are split into several blocks, so that memory is bounded."""
MIN_SHARED_FRACTION = 0.7
"""Two series have a common clock if this fraction of the times of each is shared."""
MAX_SEPARATE_SERIES = 32
"""More unrelated series stay in their blocks, since each block costs a model selection."""
MAX_CLOCK_COUNT = 32
"""The search for common clocks ends after this many, so that its time is linear."""


@dataclass(frozen=True, eq=False)
class SeriesBlock:
    """Series on one grid. The channels are ordered by series, and then by column."""

    members: Sequence[GriddedSeries]

    @property
    def channel_columns(self) -> ndarray:
        """The table column of each channel."""
        return np.concatenate(
            [np.repeat(range(len(each.codecs)), each.channel_counts) for each in self.members]
        )

    def iterate_columns(self) -> Iterator[tuple[GriddedSeries, int, slice]]:
        """Yield each modelled column's series, its index in the table, and its channels."""
        start = 0
        for series in self.members:
            for column, count in enumerate(series.channel_counts):
                if count:
                    yield series, column, slice(start, start + count)
                    start += count

    def encode_channels(self) -> ndarray:
        """Return an array of shape (steps, channels), with NaN for the unknown samples."""
        grid = np.empty((self.members[0].step_count, len(self.channel_columns)))
        for series, column, channels in self.iterate_columns():
            grid[:, channels] = series.codecs[column].encode(series.compute_grid_values(column))
        return grid

    def mark_related_columns(self) -> SeriesBlock:
        """Return a block whose short columns know whether another channel informs their ends."""
        columns = [
            (series, column, codec, channels.start)
            for series, column, channels in self.iterate_columns()
            if isinstance(codec := series.codecs[column], ShortSeriesCodec)
        ]
        if not columns:
            return self
        grid = self.encode_channels()
        is_related = find_related_channels(grid)
        is_known = np.isfinite(grid[[0, -1]])
        codecs = {series: list(series.codecs) for series in self.members}
        for series, column, codec, channel in columns:
            is_informed = np.any(is_known & is_related[channel], axis=1)
            codecs[series][column] = replace(codec, informed_ends=tuple(is_informed.tolist()))
        return SeriesBlock([replace(series, codecs=each) for series, each in codecs.items()])

    def get_channel_bounds(self) -> tuple[ndarray, ndarray]:
        """Return the lower and the upper bound of each channel."""
        codecs = [codec for series in self.members for codec in series.codecs]
        lower, upper = np.transpose([each for codec in codecs for each in codec.channel_bounds])
        return lower, upper


def pivot_series(all_series: Sequence[GriddedSeries], times: ndarray | None) -> list[SeriesBlock]:
    """Return blocks that hold each series once. Without `times`, each series is its own block."""
    if times is None or len(all_series) == 1:
        return [SeriesBlock([series]) for series in all_series]
    blocks = []
    remaining = list(all_series)
    for _ in range(MAX_CLOCK_COUNT):
        if not remaining:
            break
        reference = max(remaining, key=lambda series: len(series.grid_indices))
        aligned = _align_series(reference, remaining, times)
        remaining = [series for series in remaining if series not in aligned]
        members = list(aligned.values())
        channel_count = sum(sum(series.channel_counts) for series in members)
        block_count = np.clip(math.ceil(channel_count / MAX_BLOCK_CHANNELS), 1, len(members))
        for indices in np.array_split(range(len(members)), block_count):
            blocks.append(SeriesBlock([members[index] for index in indices]))
    return _separate_unrelated_series(blocks) + [SeriesBlock([series]) for series in remaining]


def _separate_unrelated_series(blocks: list[SeriesBlock]) -> list[SeriesBlock]:
    """Give its own block to each series that no other can inform, unless there are too many."""
    separated = []
    unrelated_count = 0
    for block in blocks:
        channel_counts = [sum(series.channel_counts) for series in block.members]
        if len(block.members) == 1 or not any(channel_counts):
            separated.append(block)
            continue
        owners = np.repeat(range(len(block.members)), channel_counts)
        is_related = find_related_channels(block.encode_channels()) & (owners != owners[:, None])
        has_relation = np.isin(range(len(block.members)), owners[is_related.any(axis=1)])
        if has_relation.any():
            separated.append(SeriesBlock(list(compress(block.members, has_relation))))
        separated += [SeriesBlock([series]) for series in compress(block.members, ~has_relation)]
        unrelated_count += int(np.sum(~has_relation))
    return separated if unrelated_count <= MAX_SEPARATE_SERIES else blocks


def _align_series(
    reference: GriddedSeries, candidates: Sequence[GriddedSeries], times: ndarray
) -> dict[GriddedSeries, GriddedSeries]:
    """Map each series that has the clock of `reference` to its copy on their common grid."""
    reference_times = np.unique(times[reference.rows])
    members = []
    for series in candidates:
        series_times = times[series.rows]
        nearest = reference_times.take(np.searchsorted(reference_times, series_times), mode="clip")
        shared_count = np.sum(nearest == series_times)
        if series is reference or shared_count >= MIN_SHARED_FRACTION * len(reference.grid_indices):
            members.append(series)

    clock = np.unique(np.concatenate([np.unique(times[series.rows]) for series in members]))
    clock_indices = compute_grid_indices(clock, len(clock)).astype(reference.grid_indices.dtype)
    aligned = {}
    for series in members:
        indices = clock_indices[np.searchsorted(clock, times[series.rows])]
        # The times of other series must not change the spacing of this one's rows.
        if np.array_equal(indices - indices.min(), series.grid_indices):
            step_count = int(clock_indices[-1]) + 1
            aligned[series] = replace(series, grid_indices=indices, step_count=step_count)
    return aligned if reference in aligned else {reference: reference}
