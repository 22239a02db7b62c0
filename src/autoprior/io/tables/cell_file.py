"""What text files and sheets share: column types and number formats inferred from cell text."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from ...tables.absent_rows import AbsentRows
from ...tables.cells import (
    TextColumn,
    is_missing_token,
    iterate_chunks,
    normalize_cell,
    sample_cells,
    sample_indices,
)
from ...tables.schema import ColumnRole
from ...tables.structure import MAX_EXACT_INTEGER, TypedColumns, has_inexact_majority
from .body import Body, CellGrid, get_sample_size
from .number_format import (
    NumberFormat,
    choose_decimal_separators,
    find_decimal_separators,
    is_number,
    is_numeric_sample,
    parse_column,
    parse_sentinels,
)
from .table import Changes, Dialect, TableFile

_LOSSY_NUMBER_PATTERN = (
    r"(?i)^\s*("
    r"-?0\d+"  # Leading zeros: 00501
    r"|\+[\d ]+"  # A leading plus sign: +999
    r"|-?\d{16,}"  # More digits than float64 and Excel hold
    r"|[-+]?inf(inity)?"
    r")\s*$"
)
"""Cells that parse as numbers or gaps, but whose conversion to a number would lose information."""


@dataclass(frozen=True, eq=False)
class CellFile(TableFile):
    """A file whose cells are read as text.

    Attributes
    ----------
    body : Body
        Location of the header and data rows.
    formats : mapping of NumberFormat
        The notation of each numeric column, by column index.
    """

    body: Body
    formats: Mapping[int, NumberFormat]

    @abstractmethod
    def read_cells(self, changes: Changes) -> Iterable[TextColumn]:
        """Yield each column's text, without cells whose value `changes` would invalidate."""

    @property
    def line_numbers(self) -> ndarray:
        """The 1-based line or sheet row of each data row."""
        return self.body.line_numbers

    def read_text(self, columns: Sequence[int]) -> list[TextColumn]:
        """Return the text of the data rows of each of the increasing `columns`."""
        return [cells for column, cells in enumerate(self.read_cells({})) if column in columns]

    def format_new_cells(self, rows: AbsentRows) -> dict[int, list[str]]:
        """Return the text of the non-empty cells of the new `rows`, by column index."""
        columns = sorted({*rows.cells, *rows.copied_columns})
        texts = {}
        for column, cells in zip(columns, self.read_text(columns), strict=True):
            if column in rows.copied_columns:
                texts[column] = cells.take(rows.templates).to_pylist()
            elif column in self.formats:
                padded = [cell for cell in sample_cells(cells) if re.fullmatch(r"0\d+", cell)]
                width = max(map(len, padded), default=0)
                format_number = self.formats[column].format_number
                texts[column] = [format_number(value).zfill(width) for value in rows.cells[column]]
            else:
                texts[column] = rows.cells[column]
        return texts

    def convert_to_arrow(self, changes: Changes) -> pa.Table:
        """Return the data rows with `changes`. A column is numeric only if that is lossless."""
        names = []
        arrays = []
        for column, cells in enumerate(self.read_cells(changes)):
            name = self.body.names[column]
            if not name and not pc.max(pc.binary_length(cells)).as_py():
                continue
            if column in self.formats:
                rows, values = changes.get(column, (np.empty(0, int), np.empty(0)))
                cells = _convert_numbers(cells, self.formats[column], rows, values)
            names.append(name or f"column {column + 1}")
            arrays.append(cells)
        return pa.Table.from_arrays(arrays, names)

    def describe_conversion(self) -> list[str]:
        """Return messages that name what `convert_to_arrow` omits."""
        count = self.body.annotation_count
        return [f"Not copied: {count:,} rows of titles, units or comments."] if count else []


def _convert_numbers(
    cells: TextColumn, number_format: NumberFormat, rows: ndarray, new_values: ndarray
) -> pa.Array:
    """Return `cells` with `new_values` in `rows`: as numbers, or as text if they must stay text."""
    values, gaps = parse_column(cells, number_format.decimal)
    is_changed = np.zeros(len(cells), bool)
    is_changed[rows] = True
    requires_text = np.isnan(values) & ~gaps
    requires_text |= np.asarray(pc.match_substring_regex(cells, _LOSSY_NUMBER_PATTERN))
    if number_format.currency or number_format.unit or (requires_text & ~is_changed).any():
        new_cells = pa.array(map(number_format.format_number, new_values), cells.type)
        return pc.replace_with_mask(cells.combine_chunks(), pa.array(is_changed), new_cells)
    values[rows] = np.fromiter(map(number_format.format_plain, new_values), float, len(rows))
    numbers = pa.array(values, from_pandas=True)
    is_fractional = number_format.precision or number_format.uses_exponent or np.any(values % 1 > 0)
    if is_fractional or np.any(np.abs(values) >= MAX_EXACT_INTEGER):
        return numbers
    return numbers.cast(pa.int64())


def infer_number_formats(
    grid: CellGrid, body: Body, dialect: Dialect, delimiter: str
) -> dict[int, NumberFormat]:
    """Return the format of each numeric column. A named column without any value is numeric."""
    excluded = pa.array(["", *map(normalize_cell, dialect.missing)])
    sample_size = get_sample_size(len(body.names))
    samples = {}
    for column, name in enumerate(body.names):
        is_present = np.empty(len(body.rows), bool)
        for chunk in iterate_chunks(len(body.rows)):
            cells = grid.get_column(column, body.rows[chunk])
            is_present[chunk] = pc.invert(pc.is_in(cells, excluded))
        present_rows = body.rows[is_present]
        sampled_rows = present_rows[sample_indices(len(present_rows), sample_size)]
        sample = grid.get_column(column, sampled_rows).to_pylist()
        if is_numeric_sample(sample) or (name and all(map(is_missing_token, sample))):
            samples[column] = list(filter(is_number, sample))
    if dialect.decimal:
        separators = dict.fromkeys(samples, dialect.decimal)
    else:
        votes = {
            column: Counter(map(find_decimal_separators, sample))
            for column, sample in samples.items()
        }
        separators = choose_decimal_separators(votes, samples, delimiter)
    return {
        column: number_format
        for column, sample in samples.items()
        if (number_format := NumberFormat.from_cells(sample, separators[column]))
    }


def parse_columns(
    grid: CellGrid, body: Body, formats: Mapping[int, NumberFormat], dialect: Dialect
) -> TypedColumns:
    """Parse the data rows. Integers too long for float64 are identifiers, and so read-only."""
    columns = TypedColumns(
        body.names,
        len(body.rows),
        sentinels=set(parse_sentinels(dialect.missing)),
        header_row_count=body.header_row_count,
        footer_row_count=body.footer_row_count,
    )
    for column in range(len(body.names)):
        if column not in formats:
            columns.texts[column] = grid.get_column(column, body.rows)
            continue
        number_format = formats[column]
        values = columns.numbers[column] = np.empty(len(body.rows))
        gaps = columns.gaps[column] = np.empty(len(body.rows), bool)
        for chunk in iterate_chunks(len(body.rows)):
            cells = grid.get_column(column, body.rows[chunk])
            values[chunk], gaps[chunk] = parse_column(cells, number_format.decimal, dialect.missing)
        text_rows = np.flatnonzero(np.isnan(values) & ~gaps)
        if len(text_rows):
            columns.unparsed[column] = text_rows, grid.get_column(column, body.rows[text_rows])
        is_integer = not (number_format.precision or number_format.uses_exponent)
        if is_integer and has_inexact_majority(values):
            columns.read_only[column] = ColumnRole.IDENTIFIER
    return columns
