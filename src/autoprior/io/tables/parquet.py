"""Parquet files, which are rewritten with their schema, metadata and compression."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy import ndarray

from ...tables.absent_rows import AbsentRows
from ...tables.arrow_tables import apply_arrow_changes, insert_arrow_rows, read_arrow_columns
from ...tables.cells import TextColumn
from ...tables.structure import TypedColumns
from ..input_checks import check_size, translate_read_errors
from .export import PARQUET_SUFFIXES
from .number_format import parse_sentinels
from .table import Changes, Dialect, TableFile


@dataclass(frozen=True, eq=False)
class ParquetFile(TableFile):
    """The Arrow table of a Parquet file, and the name of its compression codec."""

    table: pa.Table
    compression: str
    suffixes = PARQUET_SUFFIXES

    @classmethod
    def read(cls, path: Path) -> ParquetFile:
        """Read `path`. Raise `InputError` if it is corrupt or has too many cells."""
        with (
            translate_read_errors(path, "Parquet", pa.ArrowException),
            path.open("rb") as stream,
            pq.ParquetFile(stream) as file,
        ):
            metadata = file.metadata
            check_size(path, metadata.num_rows * metadata.num_columns, quantity="cells")
            codec = "SNAPPY"
            if metadata.num_row_groups and metadata.num_columns:
                codec = metadata.row_group(0).column(0).compression
            return cls(file.read(), codec.replace("UNCOMPRESSED", "NONE"))

    @property
    def line_numbers(self) -> ndarray:
        """The 1-based number of each row."""
        return np.arange(1, self.table.num_rows + 1, dtype=np.uint32)

    def read_columns(self, dialect: Dialect) -> TypedColumns:
        """Return the columns by their types."""
        return read_arrow_columns(self.table, parse_sentinels(dialect.missing))

    def read_text(self, columns: Sequence[int]) -> list[TextColumn]:
        """Return each of `columns` as text."""
        return [
            self.table.column(column).cast(pa.large_string()).fill_null("") for column in columns
        ]

    def insert_rows(self, rows: AbsentRows, dialect: Dialect) -> tuple[ParquetFile, TypedColumns]:
        """Return the file with the new `rows`, and its columns."""
        file = replace(self, table=insert_arrow_rows(self.table, rows))
        return file, file.read_columns(dialect)

    def convert_to_arrow(self, changes: Changes) -> pa.Table:
        """Return the table with `changes`, rounded to the type of their columns."""
        return apply_arrow_changes(self.table, changes)

    def encode(self, changes: Changes) -> bytes:
        """Return the file with `changes`."""
        buffer = io.BytesIO()
        pq.write_table(self.convert_to_arrow(changes), buffer, compression=self.compression)
        return buffer.getvalue()
