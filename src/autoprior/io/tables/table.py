"""A table's measured values, and the interface through which its file is rewritten."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol

import numpy as np
from numpy import ndarray

from ...errors import InputError
from ...tables.frames import Changes
from ...tables.overrides import SchemaOverrides
from ...tables.schema import ColumnRole
from ...tables.structure import NumericTable, TypedColumns
from .export import EXPORT_SUFFIXES

if TYPE_CHECKING:  # Slow to import, and not needed for images.
    import pyarrow as pa

    from ...tables.absent_rows import AbsentRows
    from ...tables.cells import TextColumn


@dataclass(frozen=True)
class Dialect:
    """The user's options for reading a file. Those that are None are inferred.

    Attributes
    ----------
    missing : collection of str
        Sentinel numbers and words that denote a missing value.
    encoding : str
        Encoding of a text file.
    decimal : {".", ","} or None
        Decimal separator.
    date_format : str or None
        `strptime` format of the dates.
    variable : str or None
        Sheet of a workbook, or array of a MATLAB file.
    stacked : bool
        Whether an array of shape (N, H, W) is N grey images, not one image with W channels.
    overrides : SchemaOverrides
        The options that override a table's schema.
    insert_rows : bool
        Whether a table gets a row of gaps for each time that its series skip.
    """

    missing: Collection[str] = ()
    encoding: str = "utf-8"
    decimal: str | None = None
    date_format: str | None = None
    variable: str | None = None
    stacked: bool = False
    overrides: SchemaOverrides = field(default_factory=SchemaOverrides)
    insert_rows: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', got {self.decimal!r}")
        is_scalar = isinstance(self.missing, str) or not isinstance(self.missing, Collection)
        sentinels = [self.missing] if is_scalar else self.missing
        object.__setattr__(self, "missing", tuple(map(str, sentinels)))

    @property
    def infers_sentinels(self) -> bool:
        """Whether undeclared sentinels are looked for, which an empty sentinel turns off."""
        return "" not in self.missing


class TableFile(Protocol):
    """The writer of one table file. It knows nothing of times, groups or gaps."""

    suffixes: ClassVar[Collection[str]]
    """Output suffixes for which `encode` applies."""

    @property
    def line_numbers(self) -> ndarray:
        """The 1-based line or row number of each data row."""

    def encode(self, changes: Changes) -> bytes:
        """Return the file with `changes`, and with every other cell as it was."""

    def convert_to_arrow(self, changes: Changes) -> pa.Table:
        """Return the data rows with `changes`, for export to another format."""

    def read_text(self, columns: Sequence[int]) -> list[TextColumn]:
        """Return the text of the data rows of each of the increasing `columns`."""

    def insert_rows(self, rows: AbsentRows, dialect: Dialect) -> tuple[TableFile, TypedColumns]:
        """Return the writer and the data rows of the file with the new `rows`."""

    def describe_encoding(self) -> list[str]:
        """Return messages that name what `encode` alters besides the changed cells."""
        return []

    def describe_conversion(self) -> list[str]:
        """Return messages that name what `convert_to_arrow` omits."""
        return []


@dataclass(frozen=True, eq=False)
class Table(NumericTable):
    """The numeric columns of a table file, except its time columns, with that file's writer."""

    file: TableFile

    @property
    def line_numbers(self) -> ndarray:
        """The 1-based line or row number of each sample."""
        return self.file.line_numbers[self.structure.rows]

    def read_keys(self) -> list[tuple[str, TextColumn]]:
        """Return the name of each time and group column, and the text of its samples."""
        structure = self.structure
        columns = structure.list_columns(ColumnRole.TIME, ColumnRole.GROUP)
        data_rows = np.arange(len(self.file.line_numbers))[structure.rows]
        return [
            (structure.column_names[column], cells.take(data_rows))
            for column, cells in zip(columns, self.file.read_text(columns), strict=True)
        ]

    def discard_times(self) -> Table:
        """Return the table without its times, which writing does not need, to save memory."""
        return replace(self, structure=replace(self.structure, times=None, time_axis=None))

    def check_output(self, path: Path) -> None:
        """Raise `InputError` if conversion to the format of `path` would corrupt a cell."""
        suffix = path.suffix.lower()
        if suffix in EXPORT_SUFFIXES and suffix not in self.file.suffixes:
            from .conversion import check_exportable  # pyarrow is slow to import.

            check_exportable(self.file.convert_to_arrow({}), path)

    def describe_output(self, path: Path) -> list[str]:
        """Return messages that name what the output `path` omits or alters."""
        suffix = path.suffix.lower()
        if suffix in self.file.suffixes:
            return self.file.describe_encoding()
        messages = self.file.describe_conversion()
        if suffix in EXPORT_SUFFIXES:
            from .conversion import describe_export

            return messages + describe_export(self.file.convert_to_arrow({}), path)
        messages.append(f"{path.name} has these columns, without names: {', '.join(self.names)}.")
        if other_columns := sorted(set(self.structure.roles) - set(self.value_columns)):
            dropped = ", ".join(self.structure.column_names[column] for column in other_columns)
            messages.append(f"Dropped columns, which are not measurements: {dropped}.")
        if dropped_count := len(self.file.line_numbers) - len(self.values):
            messages.append(f"Dropped {dropped_count:,} rows that have no time.")
        if text_count := np.sum(np.isnan(self.values) & ~self.gaps):
            messages.append(f"{text_count:,} cells with text or formulas are NaN.")
        return messages

    def encode(self, values: ndarray, recovered: ndarray, path: Path) -> bytes:
        """Return the table in the format of `path`, with new values in the recovered cells.

        Parameters
        ----------
        values : ndarray of shape (samples, value columns)
            New values. A cell whose new value is not finite is left as it was.
        recovered : ndarray of shape (samples, value columns)
            True for the cells to write.
        path : Path
            Output path, of which only the suffix is used.
        """
        changes = self.list_changes(
            values, recovered & np.isfinite(values), len(self.file.line_numbers)
        )
        if path.suffix.lower() in self.file.suffixes:
            return self.file.encode(changes)
        from .conversion import export_table

        return export_table(self.file.convert_to_arrow(changes), path)
