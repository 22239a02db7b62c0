"""The formats to which a table or series can be exported, and their limits."""

from pathlib import Path

from ...errors import InputError

TEXT_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".dat"})
NATIVE_TEXT_SUFFIXES = frozenset({".epw", ".rdb"})
"""Text formats with a header of their own, to which other tables cannot be converted."""
EXCEL_SUFFIXES = frozenset({".xlsx", ".xlsm"})
PARQUET_SUFFIXES = frozenset({".parquet", ".pq"})
EXPORT_SUFFIXES = frozenset({*TEXT_SUFFIXES, ".xlsx", *PARQUET_SUFFIXES})
MAX_EXCEL_ROWS = 2**20 - 1
"""Excluding the header."""
MAX_EXCEL_COLUMNS = 2**14
MAX_EXCEL_TEXT_LENGTH = 32_767


def check_output_shape(path: Path, shape: tuple[int, ...]) -> None:
    """Raise `InputError` if `path` is a workbook and `shape` (rows, columns) exceeds a sheet."""
    if path.suffix.lower() not in EXCEL_SUFFIXES:
        return
    if shape[0] > MAX_EXCEL_ROWS:
        raise InputError(f"the table has {shape[0]:,} rows; Excel's limit is {MAX_EXCEL_ROWS:,}")
    if shape[1] > MAX_EXCEL_COLUMNS:
        raise InputError(
            f"the table has {shape[1]:,} columns; Excel's limit is {MAX_EXCEL_COLUMNS:,}"
        )
