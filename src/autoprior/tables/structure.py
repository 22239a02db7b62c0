"""A table's columns before inference, and its structure and measurements after it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from .schema import ColumnRole, TableSchema

if TYPE_CHECKING:  # Slow to import, and not needed for arrays.
    from .cells import TextColumn
    from .time_axis import TimeAxis

MAX_EXACT_INTEGER = 2**53
"""float64 cannot represent every integer beyond this magnitude."""


@dataclass(eq=False)
class TypedColumns:
    """The data rows of a file or DataFrame. Mappings are by column index.

    Attributes
    ----------
    names : sequence of str
        Name of every column, empty where it has none.
    row_count : int
        Number of data rows.
    numbers : dict of ndarray of shape (rows,)
        Numeric columns as float64, with NaN where a cell has no number.
    gaps : dict of ndarray of shape (rows,)
        For each numeric column, the cells that are missing, as opposed to text or formulas.
    unparsed : dict of (ndarray, TextColumn)
        For each numeric column that has text cells, their row indices and their text.
    texts : dict of TextColumn
        Text columns.
    instants : dict of pandas.DatetimeIndex or pandas.TimedeltaIndex
        Columns that have a time type.
    read_only : dict of ColumnRole
        Numeric columns that cannot be measurements: an index, long identifiers or formulas.
    index_columns : set of int
        The levels of a pandas index.
    sentinels : set of float
        The numbers that the reader has replaced by gaps.
    header_row_count, footer_row_count : int
        Number of non-blank lines before and after the data rows.
    """

    names: Sequence[str]
    row_count: int
    numbers: dict[int, ndarray] = field(default_factory=dict)
    gaps: dict[int, ndarray] = field(default_factory=dict)
    unparsed: dict[int, tuple[ndarray, TextColumn]] = field(default_factory=dict)
    texts: dict[int, TextColumn] = field(default_factory=dict)
    instants: dict[int, Any] = field(default_factory=dict)
    read_only: dict[int, ColumnRole] = field(default_factory=dict)
    index_columns: set[int] = field(default_factory=set)
    sentinels: set[float] = field(default_factory=set)
    header_row_count: int = 0
    footer_row_count: int = 0

    @property
    def labels(self) -> list[str]:
        """`names`, with "column N" in place of an empty one."""
        return [name or f"column {index + 1}" for index, name in enumerate(self.names)]


@dataclass(frozen=True, eq=False)
class TableStructure:
    """The inferred schema of a table, with the arrays and column indices that it implies.

    Attributes
    ----------
    schema : TableSchema
    column_names : list of str
        Name of every column.
    roles : dict of ColumnRole
        By column index. Columns without a name or a value have none.
    rows : ndarray of int, or slice
        Index of the rows that are samples, which excludes totals after the last time.
    times : ndarray of shape (samples,), or None
        Corrected time of each sample. None means evenly spaced.
    origin : numpy.datetime64 or None
        The local time at which `times` is 0, if they are dates.
    time_axis : TimeAxis or None
        The columns from which `times` were read.
    group_indices : ndarray of shape (samples,), or None
        The series to which each sample belongs.
    series_labels : list of str, or None
        The name of each series.
    column_times : dict of float, or None
        In a wide table, the time of each measurement by column index. Each row is a series.
    """

    schema: TableSchema
    column_names: list[str]
    roles: dict[int, ColumnRole]
    rows: ndarray | slice = field(default_factory=lambda: slice(None))
    times: ndarray | None = None
    origin: np.datetime64 | None = None
    time_axis: TimeAxis | None = None
    group_indices: ndarray | None = None
    series_labels: list[str] | None = None
    column_times: dict[int, float] | None = None

    def list_columns(self, *roles: ColumnRole) -> list[int]:
        """Return the indices of the columns that have one of `roles`, in order."""
        return sorted(column for column, role in self.roles.items() if role in roles)

    def compute_timestamps(self) -> ndarray | None:
        """Return each sample's time as datetime64, at the UTC offset of `origin`, if known."""
        if self.origin is None or self.times is None:
            return None
        return self.origin + np.rint(self.times * 1e6).astype("m8[us]")


@dataclass(frozen=True, eq=False)
class NumericTable:
    """The numeric columns of a table as one matrix. A recipe has a weight for each of them.

    Attributes
    ----------
    structure : TableStructure
    value_columns : list of int
        Index in the table of each column of `values`. Not all are measurements.
    values : ndarray of shape (samples, value columns)
        Numbers as float64, with NaN where a cell has none.
    gaps : ndarray of shape (samples, value columns)
        True where a cell is missing, as opposed to holding text or a formula.
    """

    structure: TableStructure
    value_columns: list[int]
    values: ndarray
    gaps: ndarray

    @property
    def names(self) -> list[str]:
        """The name of each column of `values`."""
        return [self.structure.column_names[column] for column in self.value_columns]

    @property
    def is_measurement(self) -> ndarray:
        """Mask of the columns of `values` that may be modelled and rewritten."""
        roles = self.structure.roles
        return np.array([roles[column] == ColumnRole.MEASUREMENT for column in self.value_columns])

    def list_changes(
        self, values: ndarray, is_written: ndarray, row_count: int
    ) -> dict[int, tuple[ndarray, ndarray]]:
        """Return the cells `is_written` of `values` as `Changes` to a table of `row_count` rows."""
        data_rows = np.arange(row_count, dtype=np.int32)[self.structure.rows]
        return {
            column: (data_rows[mask], values[mask, index])
            for index, column in enumerate(self.value_columns)
            if (mask := is_written[:, index]).any()
        }


def gather_columns(
    columns: TypedColumns, structure: TableStructure, value_columns: list[int]
) -> tuple[ndarray, ndarray]:
    """Move `value_columns` out of `columns`, into the `values` and `gaps` of a `NumericTable`."""
    shape = structure.schema.row_count, len(value_columns)
    values = np.empty(shape)
    gaps = np.empty(shape, bool)
    for index, column in enumerate(value_columns):
        values[:, index] = columns.numbers.pop(column)[structure.rows]
        gaps[:, index] = columns.gaps.pop(column)[structure.rows]
    return values, gaps


def has_inexact_majority(integers: ndarray) -> bool:
    """Return whether most `integers` (float64, with NaN for gaps) exceed `MAX_EXACT_INTEGER`."""
    inexact_count = np.sum(np.abs(integers) > MAX_EXACT_INTEGER)
    return bool(inexact_count > np.isfinite(integers).sum() / 2)
