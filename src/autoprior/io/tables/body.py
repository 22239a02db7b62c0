"""Separates the data rows of a text file or sheet from titles, headers, comments and blanks."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from ...errors import InputError
from ...tables.cells import (
    SAMPLE_SIZE,
    TextColumn,
    iterate_chunks,
    normalize_cell,
    sample_indices,
)
from ..input_checks import MAX_VALUES
from .number_format import is_number
from .row_profile import RowProfile

MAX_SAMPLED_CELLS = 200_000
"""Wide tables are sampled with fewer rows, to stay near this total."""
MIN_SAMPLE_SIZE = 50


class CellGrid(Protocol):
    """Random access to the text of a file's cells."""

    @property
    def field_counts(self) -> ndarray:
        """The number of cells in each row, which is 0 for a comment."""

    def get_line_numbers(self, rows: ndarray) -> ndarray:
        """Return the 1-based number that an editor shows for each of `rows`."""

    def get_row(self, row: int) -> list[str]:
        """Return the cells of `row`."""

    def get_column(self, column: int, rows: ndarray) -> TextColumn:
        """Return the cells of `column` in the increasing `rows`, empty where a row is short."""


@dataclass(frozen=True, eq=False)
class Body:
    """The location of a table within its file.

    Attributes
    ----------
    names : list of str
        Name of each column, empty where it has none.
    rows : ndarray of shape (data rows,)
        Index of each data row among all rows of the file.
    line_offsets : ndarray of shape (data rows,)
        Each data row's 1-based line or sheet row, minus its index, in the smallest dtype.
    annotation_count : int
        Number of title, unit and comment rows.
    header_row_count, footer_row_count : int
        Number of non-blank rows before and after the data rows.
    """

    names: list[str]
    rows: ndarray
    line_offsets: ndarray
    annotation_count: int
    header_row_count: int = 0
    footer_row_count: int = 0

    @property
    def line_numbers(self) -> ndarray:
        """The 1-based line or sheet row of each data row."""
        return self.rows + self.line_offsets


def get_sample_size(column_count: int) -> int:
    """Return the number of cells to sample from each of `column_count` columns."""
    return int(np.clip(MAX_SAMPLED_CELLS // column_count, MIN_SAMPLE_SIZE, SAMPLE_SIZE))


def locate_text_body(
    grid: CellGrid, record_count: int, is_single_column: bool, sentinels: Collection[str]
) -> Body:
    """Locate the table in the first `record_count` records of a text file.

    In a single column, an empty line is a missing value.

    Raises
    ------
    InputError
        If a data row has more cells than the others, or there are more than `MAX_VALUES` cells.
    """
    counts = grid.field_counts
    is_candidate = counts > 0
    if not is_single_column:
        unsplit_rows = np.flatnonzero(counts == 1)
        is_candidate[unsplit_rows] = _find_nonblank(grid.get_column(0, unsplit_rows))
    rows = np.flatnonzero(is_candidate[:record_count]).astype(np.int32)
    row_count = len(rows)
    widths = Counter(counts[rows[sample_indices(row_count)]].tolist())
    width = max(widths, key=lambda count: (widths[count], count), default=1)
    if row_count * width > MAX_VALUES:
        raise InputError(
            f"the table has {row_count * width:,} cells, and the limit is {MAX_VALUES:,}"
        )
    body = _split_header(grid, rows, width, sentinels, np.flatnonzero(counts == 0))
    _check_row_widths(grid, body)
    return body


def locate_sheet_body(grid: CellGrid, sentinels: Collection[str]) -> Body:
    """Locate the table in a sheet, where a title is a leading row with only its first cell."""
    all_rows = np.arange(len(grid.field_counts), dtype=np.int32)
    width = int(grid.field_counts.max(initial=1))
    is_used = np.stack([_find_nonblank(grid.get_column(c, all_rows)) for c in range(width)], 1)
    if not is_used.any():
        return Body([""], all_rows[:0], all_rows[:0], 0)
    used_rows = np.flatnonzero(is_used.any(axis=1))
    first_column = int(is_used.any(axis=0).argmax())
    start = used_rows[0]
    while first_column + 1 < width and start < used_rows[-1]:
        if is_used[start, first_column + 1 :].any() or is_number(grid.get_row(start)[first_column]):
            break
        start += 1
    title_rows = used_rows[used_rows < start]
    return _split_header(grid, all_rows[start : used_rows[-1] + 1], width, sentinels, title_rows)


def _find_nonblank(cells: TextColumn) -> ndarray:
    return np.asarray(pc.binary_length(pc.utf8_trim_whitespace(cells))) > 0


def _split_header(
    grid: CellGrid, rows: ndarray, width: int, sentinels: Collection[str], skipped_rows: ndarray
) -> Body:
    """Separate the header and footer from `rows`. `skipped_rows` are comments and titles."""
    later_rows = rows[len(rows) // 3 :]
    later_rows = later_rows[grid.field_counts[later_rows] >= width]
    later_rows = later_rows if len(later_rows) else rows
    sampled_rows = later_rows[sample_indices(len(later_rows), get_sample_size(width))]
    samples = [grid.get_column(column, sampled_rows).to_pylist() for column in range(width)]
    profile = RowProfile.from_samples(samples, sentinels)
    header = profile.find_header(grid.get_row(row) for row in rows[:SAMPLE_SIZE].tolist())
    remaining = rows[len(header) :]
    last_rows = remaining[::-1][:SAMPLE_SIZE].tolist()
    footer_count = profile.count_footer_rows(grid.get_row(row) for row in last_rows)
    data_rows = _drop_repeated_headers(
        grid, remaining[: len(remaining) - footer_count], header, profile
    )
    line_offsets = grid.get_line_numbers(data_rows).astype(rows.dtype) - data_rows
    first_row, last_row = (data_rows[0], data_rows[-1]) if len(data_rows) else (0, 0)
    return Body(
        names=[normalize_cell(name) for name in profile.select_names(header)],
        rows=data_rows,
        line_offsets=line_offsets.astype(np.min_scalar_type(line_offsets.max(initial=0))),
        annotation_count=len(skipped_rows) + max(len(header) - 1, 0) + footer_count,
        header_row_count=len(header) + int(np.sum(skipped_rows < first_row)),
        footer_row_count=footer_count + int(np.sum(skipped_rows > last_row)),
    )


def _drop_repeated_headers(
    grid: CellGrid, rows: ndarray, header: Sequence[Sequence[str]], profile: RowProfile
) -> ndarray:
    """Return `rows` without those that repeat a row of `header`, as in concatenated exports."""
    if not header or not profile.date_columns:
        return rows
    column = profile.date_columns[0]
    labels = [cells[column] for cells in header if cells[column:] and cells[column].strip()]
    is_data = np.empty(len(rows), bool)
    for chunk in iterate_chunks(len(rows)):
        cells = grid.get_column(column, rows[chunk])
        is_data[chunk] = pc.invert(pc.is_in(cells, pa.array(labels, cells.type)))
    return rows[is_data]


def _check_row_widths(grid: CellGrid, body: Body) -> None:
    width = len(body.names)
    counts = grid.field_counts[body.rows]
    long_rows = np.flatnonzero(counts > width)
    for column in range(width, counts.max(initial=0)):
        long_rows = long_rows[counts[long_rows] > column]
        is_used = _find_nonblank(grid.get_column(column, body.rows[long_rows]))
        if is_used.any():
            index = long_rows[is_used.argmax()]
            raise InputError(
                f"line {body.line_numbers[index]} has {counts[index]} cells, and other rows have"
                f" {width}"
            )
